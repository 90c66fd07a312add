"""NEAT runs on neat-python, with the 2002 paper's operators or with a user's config file."""

from .optimizer import Neat

__all__ = ["Neat"]
