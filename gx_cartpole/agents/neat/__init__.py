from .optimizer import Neat

__all__ = ["Neat"]
