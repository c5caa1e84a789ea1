"""From log probabilities to words: the beam search and its language models."""
