"""Picking the clips that are most worth correcting, and the page on which a person corrects them."""
