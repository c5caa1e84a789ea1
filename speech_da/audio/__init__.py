"""Audio files, channels, pauses, the telephone line and speech detection. Importing these loads no torch."""
