"""The arithmetic that is written for speed. Tests hold each part to a plain reference."""
