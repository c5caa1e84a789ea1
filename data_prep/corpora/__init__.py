"""A reader for each public corpus of speech, and the demo's own."""
