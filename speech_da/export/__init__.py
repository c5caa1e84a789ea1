"""Writes a recogniser in a form that runs without this package, and checks it against the original."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
