"""Makers of prepared corpora: folders of `<accent>/<split>.jsonl`."""
