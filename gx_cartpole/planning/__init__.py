"""Plan by the cross-entropy method, on a model learned from transitions or on an env's own."""

from .features import linear_features, physics_features
from .fitting import fit
from .model import Model
from .planner import Planner, load
from .transitions import Transitions, observation_scale, record
from .true_model import TrueModel

__all__ = [
    "Model",
    "Planner",
    "Transitions",
    "TrueModel",
    "fit",
    "linear_features",
    "load",
    "observation_scale",
    "physics_features",
    "record",
]
