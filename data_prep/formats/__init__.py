"""A reader for each format in which people keep speech."""
