"""What an experiment adds to any task: random parameters, noise and delay."""

from .action_delay import ActionDelay
from .force_noise import ForceNoise
from .observation_noise import ObservationNoise

# Those of one stage are applied in this order.
PERTURBATIONS = (ObservationNoise, ActionDelay, ForceNoise)
