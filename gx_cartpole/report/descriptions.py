"""This module describes in plain words the identifiers that results and networks store."""

_STOP_REASONS = frozendict(
    budget="the search used its whole budget",
    callback="the callback stopped the search",
    interrupted="the search was interrupted",
    error="an error stopped the search",
    returned="the optimizer stopped early",
    extinction="every species went extinct",
)
_NETWORK_KINDS = frozendict(
    linear="Linear policy",
    mlp="Multilayer perceptron",
    elman="Elman network",
    gru="GRU network",
    lstm="LSTM network",
    graph="Network of individually linked nodes",
    layered="Layered network",
    single_layer="Single-layer network",
    frame_stack="Network on stacked observations",
    lqg="Linear-quadratic-Gaussian controller",
)
# These omit the clipping with which neat-python's functions avoid overflow.
_ACTIVATIONS = frozendict(
    tanh="tanh(z)",
    relu="max(z, 0)",
    relu4="z clipped to [0, 4]",
    linear="z",
    clip="z clipped to ±1",
    sigmoid49="the sigmoid 1 / (1 + exp(−4.9z))",
    sign="1 if z > 0, else −1",
    sigmoid="the sigmoid 1 / (1 + exp(−z))",
    softsign="z / (1 + |z|)",
    leaky_relu="max(z, 0.01z)",
    elu="z if z > 0, else exp(z) − 1",
    silu="z / (1 + exp(−z))",
    neat_sigmoid="the sigmoid 1 / (1 + exp(−5z))",
    neat_tanh="tanh(2.5z)",
    neat_sin="sin(5z)",
    neat_gauss="exp(−5z²)",
    neat_lelu="max(z, 0.005z)",
    neat_selu="the scaled exponential linear unit SELU(z)",
    neat_softplus="0.2 log(1 + exp(5z))",
    neat_inv="1 / z",
    neat_log="log(z)",
    neat_exp="exp(z)",
    neat_abs="|z|",
    neat_hat="max(1 − |z|, 0)",
    neat_square="z²",
    neat_cube="z³",
    neat_clamped="z clipped to ±1",
)


def describe_stop_reason(reason: str) -> str:
    """Return a clause for `Result.reason`. An optimizer's own message is returned unchanged."""
    return _STOP_REASONS.get(reason, reason)


def describe_network_kind(kind: str) -> str:
    """Return a capitalized name for a built-in `Network.kind`, and any other kind unchanged."""
    return _NETWORK_KINDS.get(kind, kind)


def describe_activation(name: str) -> str:
    """Return the activation function `name` as a formula of z."""
    return _ACTIVATIONS[name]
