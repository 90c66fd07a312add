"""This package holds the built-in network kinds, and the policies that give them weights."""

from .architecture import Network
from .base import Policy
from .controller import Controller
from .elman import Elman
from .gated import Gru, Lstm
from .graph import Graph
from .linear import Linear
from .mlp import Mlp
from .single_layer import SingleLayer

__all__ = [
    "Controller",
    "Elman",
    "Graph",
    "Gru",
    "Linear",
    "Lstm",
    "Mlp",
    "Network",
    "Policy",
    "SingleLayer",
]
