"""The DAuto paper's experiments on images and texts: their files, networks and scores."""
