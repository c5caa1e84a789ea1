"""Images, texts and sentences, which are read and split for each run."""
