"""Bundled recipes, as YAML files."""
