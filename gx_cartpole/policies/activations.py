"""The activation functions are formulas, so every back end shares them."""

from collections.abc import Callable, Mapping
from typing import Any

from ..math import Number, clip, exp, fma, log, maximum, minimum, sin, tanh, where
from ..utils.validation import validate_choice

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _compute_sigmoid(x: Number, slope: float = 1.0) -> Number:
    return fma(0.5, tanh(slope / 2 * x), 0.5)


def _compute_elu(x: Number, alpha: float = 1.0) -> Number:
    return where(x > 0, x, alpha * (exp(x) - 1.0))


def _clamp(x: Number, limit: float = 60.0) -> Number:
    """Clip `x` to ±`limit`. As in neat-python, NaN becomes `limit`."""
    return maximum(minimum(x, limit), -limit)


# Every kernel has these. The first is the likeliest.
COMMON_ACTIVATIONS: frozendict[str, Callable[[Number], Number]] = frozendict(
    tanh=tanh,
    relu=lambda x: maximum(x, 0.0),
    relu4=lambda x: clip(x, 0.0, 4.0),
    linear=lambda x: x,
    clip=lambda x: clip(x, -1.0, 1.0),
    sigmoid49=lambda x: _compute_sigmoid(x, 4.9),
    sign=lambda x: where(x > 0, 1.0, -1.0),
)
# The others take longer to compile, so only a network with one of them gets such kernels.
ACTIVATIONS: frozendict[str, Callable[[Number], Number]] = frozendict(
    COMMON_ACTIVATIONS,
    sigmoid=_compute_sigmoid,
    softsign=lambda x: x / (1.0 + abs(x)),
    leaky_relu=lambda x: maximum(x, 0.01 * x),
    elu=_compute_elu,
    silu=lambda x: x * _compute_sigmoid(x),
    # neat-python's, with its gains and limits. Its sigmoid keeps tiny outputs distinct.
    neat_sigmoid=lambda x: 1.0 / (1.0 + exp(-_clamp(5.0 * x))),
    neat_tanh=lambda x: tanh(minimum(2.5 * x, 60.0)),
    neat_sin=lambda x: sin(_clamp(5.0 * x)),
    neat_gauss=lambda x: exp(-5.0 * clip(x, -3.4, 3.4) ** 2),
    neat_lelu=lambda x: maximum(x, 0.005 * x),
    neat_selu=lambda x: _SELU_SCALE * _compute_elu(x, _SELU_ALPHA),
    neat_softplus=lambda x: 0.2 * log(1.0 + exp(_clamp(5.0 * x))),
    neat_inv=lambda x: where(x == 0, 0.0, 1.0 / x),
    neat_log=lambda x: log(maximum(x, 1e-7)),
    neat_exp=lambda x: exp(_clamp(x)),
    neat_abs=lambda x: abs(x),
    neat_hat=lambda x: maximum(1.0 - abs(x), 0.0),
    neat_square=lambda x: x * x,
    neat_cube=lambda x: x * x * x,
    neat_clamped=lambda x: _clamp(x, 1.0),
)
# A unit with one of these is finite whatever its weights are, if its sources are.
BOUNDED_ACTIVATIONS = frozenset({
    "tanh", "relu4", "clip", "sigmoid49", "sign", "sigmoid", "softsign", "neat_sigmoid",
    "neat_tanh", "neat_sin", "neat_gauss", "neat_softplus", "neat_log", "neat_exp", "neat_hat",
    "neat_clamped",
})  # fmt: skip


def get_default_activations(has_gates: bool) -> Mapping[str, Callable[[Number], Number]]:
    """Return the first entries of `ACTIVATIONS`, which a kernel has unless it needs them all."""
    return COMMON_ACTIVATIONS | {"sigmoid": _compute_sigmoid} if has_gates else COMMON_ACTIVATIONS


def validate_activations(activation: Any, layer_count: int) -> str | tuple[str, ...]:
    """Validate one name or a name for each hidden layer, and return one unless they differ."""
    is_list = isinstance(activation, list | tuple)
    if is_list and not 0 < len(activation) == layer_count:
        raise ValueError(
            f"activation must be one name, or one for each of the {layer_count} hidden layers; "
            f"not {activation!r}"
        )
    names = activation if is_list else [activation]
    names = tuple(validate_choice("activation", name, ACTIVATIONS) for name in names)
    return names if len(set(names)) > 1 else names[0]
