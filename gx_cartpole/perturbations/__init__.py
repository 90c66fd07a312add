"""What an experiment adds to any task: random parameters, noise, delay and a rig's limits."""

from .action_delay import ActionDelay
from .force_noise import ForceNoise
from .impulses import Impulses
from .motor_lag import MotorLag
from .observation_delay import ObservationDelay
from .observation_noise import ObservationNoise
from .quantization import Quantization

# Those of one stage are applied in this order.
PERTURBATIONS = (
    ObservationNoise,
    ActionDelay,
    ForceNoise,
    MotorLag,
    Quantization,
    Impulses,
    ObservationDelay,
)
