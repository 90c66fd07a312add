"""This package holds the built-in network kinds, and the policies that give them weights."""

from .base import Network, Policy
from .controller import Controller
from .elman import Elman
from .graph import Graph
from .linear import Linear
from .mlp import Mlp
from .single_layer import SingleLayer

__all__ = ["Controller", "Elman", "Graph", "Linear", "Mlp", "Network", "Policy", "SingleLayer"]
