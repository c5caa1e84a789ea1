from .check import Check
from .run import export

__all__ = ["Check", "export"]
