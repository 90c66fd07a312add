"""This module imports PyTorch and Stable-Baselines3 models as compiled policies."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ..utils.validation import FloatArray
from .base import Network, Policy
from .frame_stack import FrameStack
from .mlp import Mlp
from .torch_cells import CELL_MODULES, Cell, convert_tensor, read_cells
from .training_envs import Normalization, Stacking, read_training_env

# By class name: the activation, and the attributes that the module must have for it.
_ACTIVATIONS: frozendict[str, tuple[str, dict[str, float]]] = frozendict(
    Tanh=("tanh", {}),
    ReLU=("relu", {}),
    Sigmoid=("sigmoid", {}),
    SiLU=("silu", {}),
    LeakyReLU=("leaky_relu", {"negative_slope": 0.01}),
    ELU=("elu", {"alpha": 1.0}),
)
_CLIPPING_MODULES = ("Hardtanh", "ReLU6")
_IDENTITY_MODULES = ("Identity", "Flatten", "Dropout")
_ACTOR_CRITIC_POLICIES = (
    "ActorCriticPolicy",
    "sb3_contrib.common.recurrent.policies.RecurrentActorCriticPolicy",
)


class _NetworkBuilder:
    """Affine maps are composed until an activation ends their layer."""

    def __init__(self, input_size: int) -> None:
        self._layers: list[tuple[FloatArray, str]] = []
        # With the biases as the last column. None is the identity.
        self._pending: FloatArray | None = None
        self._input_size = self.output_size = input_size
        self.cells: list[Cell] = []
        self._encoder_depth = 0  # the number of `_layers` before the cells

    def add_affine(self, matrix: FloatArray, bias: Any) -> None:
        if matrix.shape[1] != self.output_size:
            raise ValueError(
                f"a Linear takes {matrix.shape[1]} inputs, but gets {self.output_size}"
            )
        previous = np.eye(matrix.shape[1], matrix.shape[1] + 1)
        self._pending = matrix @ (previous if self._pending is None else self._pending)
        self._pending[:, -1] += bias
        self.output_size = len(matrix)

    def add_scaling(self, factor: Any, offset: Any = 0.0) -> None:
        self.add_affine(np.eye(self.output_size) * factor, offset)

    def add_activation(self, name: str) -> None:
        identity = np.eye(self.output_size, self.output_size + 1)
        self._layers.append((identity if self._pending is None else self._pending, name))
        self._pending = None

    def add_clipping(self, low: float, high: float) -> None:
        centre, radius = (low + high) / 2, (high - low) / 2
        self.add_scaling(1 / radius, -centre / radius)
        self.add_activation("clip")
        if (low, high) != (-1, 1):
            self.add_scaling(radius, centre)

    def add_cell(self, cell: Cell) -> None:
        if cell.input_weights.shape[1] != self.output_size + 1:
            raise ValueError(
                f"a {cell.network_class.kind.upper()} takes {cell.input_weights.shape[1] - 1} "
                f"inputs, but gets {self.output_size}"
            )
        if not self.cells:
            self._encoder_depth = len(self._layers)
        elif (cell.network_class, cell.size) != (self.cells[0].network_class, self.cells[0].size):
            raise ValueError("stacked recurrent modules must have the same type and hidden size")
        elif self._pending is not None or len(self._layers) > self._encoder_depth:
            raise ValueError("cannot import another module between two recurrent modules")
        if self._pending is not None:
            weights = cell.input_weights[:, :-1] @ self._pending
            weights[:, -1] += cell.input_weights[:, -1]
            cell = cell._replace(input_weights=weights)
        self.cells.append(cell)
        self._pending, self.output_size = None, cell.size

    def build_policy(self) -> Policy:
        depth = self._encoder_depth
        if self._pending is not None or len(self._layers) == depth:
            self.add_activation("linear")
        matrices, (*activations, output_activation) = zip(*self._layers, strict=True)
        sizes = [*map(len, matrices)]
        activation = activations or "tanh"
        network: Network
        if self.cells:
            network = self.cells[0].network_class(
                n_inputs=self._input_size,
                n_hidden=self.cells[0].size,
                head_sizes=sizes[depth:-1],
                activation=activation,
                bias=True,
                output_activation=output_activation,
                n_layers=len(self.cells),
                encoder_sizes=sizes[:depth],
            )
        else:
            sizes = [self._input_size, *sizes]
            network = Mlp(sizes, activation, True, output_activation=output_activation)
        cells = [matrix for cell in self.cells for matrix in cell.list_matrices()]
        ordered = *matrices[:depth], *cells, *matrices[depth:]
        return network.policy(np.concatenate([matrix.ravel() for matrix in ordered]))


def _get_class_name(value: Any, package: str) -> str:
    """Return the class name, qualified unless it is from `package`, since subclasses can differ."""
    name, module = type(value).__name__, type(value).__module__
    return name if module.startswith(f"{package}.") else f"{module}.{name}"


def _is_sequence(value: Any) -> bool:
    name = _get_class_name(value, "torch")
    return isinstance(value, list | tuple) or name in ("Sequential", "ModuleList")


def _flatten_modules(module: Any) -> Iterator[Any]:
    if getattr(module, "_forward_hooks", None) or getattr(module, "_forward_pre_hooks", None):
        raise ValueError(
            f"cannot import a {type(module).__name__} with a forward hook, such as weight_norm "
            "adds; remove the hook"
        )
    if _is_sequence(module):
        for child in module:
            yield from _flatten_modules(child)
    else:
        yield module


def _add_module(builder: _NetworkBuilder, module: Any) -> None:
    name = _get_class_name(module, "torch")
    activation, attributes = _ACTIVATIONS.get(name, ("", {}))
    if name == "Linear":
        bias = 0.0 if module.bias is None else convert_tensor(module.bias)
        builder.add_affine(convert_tensor(module.weight), bias)
    elif name in CELL_MODULES:
        for cell in read_cells(module, name):
            builder.add_cell(cell)
    elif name in _CLIPPING_MODULES:
        builder.add_clipping(module.min_val, module.max_val)
    elif activation and all(getattr(module, key) == x for key, x in attributes.items()):
        builder.add_activation(activation)
    elif name not in _IDENTITY_MODULES:
        known = ", ".join(
            ["Linear", *CELL_MODULES, *_ACTIVATIONS, *_CLIPPING_MODULES, *_IDENTITY_MODULES]
        )
        raise ValueError(
            f"cannot import the module {name}({module.extra_repr()}). Supported modules, with "
            f"default arguments for activations: {known}. gx.verify also takes any callable"
        )


def _get_sb3_actor(policy: Any) -> tuple[list[Any], str | None]:
    """Return the modules of the deterministic action, and the activation that bounds it."""
    match name := _get_class_name(policy, "stable_baselines3"):
        case _ if name in _ACTOR_CRITIC_POLICIES:
            extractor, cells = policy.pi_features_extractor, getattr(policy, "lstm_actor", [])
            modules = [cells, policy.mlp_extractor.policy_net, policy.action_net]
            bound = "tanh" if policy.squash_output else "clip"
        case "SACPolicy":
            extractor, bound = policy.actor.features_extractor, "tanh"
            modules = [policy.actor.latent_pi, policy.actor.mu]
        case "TD3Policy":
            extractor, modules, bound = policy.actor.features_extractor, [policy.actor.mu], ""
        case "DQNPolicy":
            extractor, modules, bound = policy.q_net.features_extractor, [policy.q_net.q_net], ""
        case _:
            raise ValueError(
                "expected a torch.nn.Sequential or a list of modules, a Stable-Baselines3 PPO, "
                "A2C, SAC, TD3 or DQN model with an MlpPolicy, or a RecurrentPPO with an "
                f"MlpLstmPolicy; not {name}. gx.verify also takes any callable"
            )
    if (name := _get_class_name(extractor, "stable_baselines3")) != "FlattenExtractor":
        raise ValueError(f"cannot import the features extractor {name}")
    space = policy.action_space
    if space == spaces.Discrete(2):
        return modules, None
    if not (isinstance(space, spaces.Box) and [*space.low.flat, *space.high.flat] == [-1, 1]):
        raise ValueError(
            f"the model's action space must be Discrete(2) or one number in ±1: {space}"
        )
    return modules, bound


def _add_normalization(builder: _NetworkBuilder, normalization: Normalization | Stacking) -> None:
    if isinstance(normalization, Stacking):
        raise ValueError("cannot import a model that was trained in several VecFrameStack")
    mean, std, limit = normalization
    if mean.size != builder.output_size:
        raise ValueError(
            f"the normalization has {mean.size} entries, but the model takes "
            f"{builder.output_size}; pass the training env, with its wrappers, as env"
        )
    builder.add_scaling(1 / std, -mean / std)
    if np.isfinite(limit):
        builder.add_clipping(-limit, limit)


def _prepend_frame_stack(head: Policy, frames: int, normalization: Normalization | None) -> Policy:
    """Return a policy that stacks normalized frames, and then applies `head`.

    If `normalization.limit` is finite, `head` gets the frames divided by that limit.
    """
    network: Any = head.network
    size = network.n_inputs // frames
    mean, std, limit = normalization or (np.zeros(size), np.ones(size), np.inf)
    divisor, activation = (std * limit, "clip") if np.isfinite(limit) else (std, "linear")
    stack = FrameStack(
        *(size, frames, network.sizes[1:-1], network.activation),
        output_activation=network.output_activation,
        input_activation=activation,
    )
    input_weights = np.column_stack([1 / divisor, -mean / divisor])
    return stack.policy(np.concatenate([input_weights.ravel(), head.weights]))


def import_torch_policy(model: Any, *, vec_normalize: Any = None, env: Any = None) -> Policy:
    """Compile a copy of a sequence of PyTorch modules, or of a Stable-Baselines3 model's actor.

    The policy computes in float64 what the model does in evaluation mode, or with
    `deterministic=True`. Of two outputs the larger wins: the first gives the action −1 (left), and
    the second 1 (right).

    Args:
        model: A `torch.nn.Sequential`, or a list of modules in the order in which they apply. It
            may have a `GRU`, an `LSTM` or their cells, whose state starts as zeros. Otherwise a
            PPO, A2C, SAC, TD3 or DQN model with an `MlpPolicy`, or sb3-contrib's `RecurrentPPO`.
        vec_normalize: The `VecNormalize` of a loaded model, or False if it had none.
        env: The training env, with its wrappers. The default is the model's own env.

    Returns:
        A policy that takes the observation of the env without wrappers. It includes what the
        training env's `NormalizeObservation`, `VecNormalize` and `VecFrameStack` do.

    Raises:
        ValueError: The model has an unsupported module or action space, the training env has a
            wrapper of unknown effect, or the statistics of a normalization are missing.
    """
    modules, bound = [model], None
    if not (_is_sequence(model) or _get_class_name(model, "torch") in CELL_MODULES):
        modules, bound = _get_sb3_actor(getattr(model, "policy", model))
        if not hasattr(model, "policy"):
            raise ValueError("pass the model, not its policy, which lacks the model's VecNormalize")
    modules = list(_flatten_modules(modules))
    sizes = [
        getattr(x, name)
        for x in modules
        for name in ("in_features", "input_size")
        if hasattr(x, name)
    ]
    if not sizes:
        raise ValueError("the model has no Linear module")
    builder = _NetworkBuilder(sizes[0])
    transforms, task = read_training_env(model, env, vec_normalize)
    stacking = next((x for x in transforms if isinstance(x, Stacking)), None)
    before_stacking: Any = None
    if stacking:
        index = [*map(type, transforms)].index(Stacking)
        if index > 1:
            raise ValueError("cannot import two normalizations inside a VecFrameStack")
        before_stacking, transforms = transforms[0] if index else None, transforms[index + 1 :]
        if before_stacking and np.isfinite(before_stacking.limit):
            builder.add_scaling(before_stacking.limit)
    for transform in transforms:
        _add_normalization(builder, transform)
    has_softmax = _get_class_name(modules[-1], "torch") in ("Softmax", "LogSoftmax")
    for module in modules[: len(modules) - has_softmax]:
        _add_module(builder, module)
    if builder.output_size == 2:
        builder.add_affine(np.array([[-1.0, 1.0]]), 0.0)
        bound = "sign"
    elif builder.output_size != 1 or has_softmax:
        raise ValueError(
            f"the model must output one action, or a score for each of two actions; it has "
            f"{builder.output_size} outputs"
        )
    if bound:
        builder.add_activation(bound)
    policy = builder.build_policy()
    if stacking and builder.cells:
        raise ValueError("cannot import a recurrent model that was trained in a VecFrameStack")
    if stacking:
        policy = _prepend_frame_stack(policy, stacking.frames, before_stacking)
    if task:
        policy.network.validate_for_task(task)
    return Policy(policy.network, policy.weights, task)
