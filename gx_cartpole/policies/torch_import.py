"""The import of PyTorch and Stable-Baselines3 models as compiled policies."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
lazy from torch import nn

from ..tasks.wrappers import find_classes
from ..utils.validation import FloatArray
from .architecture import Network
from .base import Policy
from .frame_stack import FrameStack
from .mlp import Mlp
from .torch_cells import CELL_MODULES, Cell, convert_tensor, read_cells
from .torch_tracing import Affine, Scaling, trace_modules
from .training_envs import Normalization, Stacking, is_sb3_model, read_training_env

# By the name in `torch.nn`: the activation, and the attributes that the module must have for it.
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
_SB3_CLASSES = frozendict(
    ActorCriticPolicy="stable_baselines3.common.policies",
    RecurrentActorCriticPolicy="sb3_contrib.common.recurrent.policies",
    SACPolicy="stable_baselines3.sac.policies",
    TD3Policy="stable_baselines3.td3.policies",
    DQNPolicy="stable_baselines3.dqn.policies",
    FlattenExtractor="stable_baselines3.common.torch_layers",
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


def _get_torch_name(value: Any) -> str:
    """Return the name of the class in `torch.nn`, or "" for any other, since subclasses differ."""
    name = type(value).__name__
    return name if type(value) is getattr(nn, name, None) else ""


def _get_sb3_name(value: Any) -> str:
    """Return the name of the class in `_SB3_CLASSES`, or "" for any other."""
    name = type(value).__name__
    return name if type(value) in find_classes(_SB3_CLASSES.get(name, ""), name) else ""


def _flatten_modules(module: Any) -> Iterator[Any]:
    if getattr(module, "_forward_hooks", None) or getattr(module, "_forward_pre_hooks", None):
        raise ValueError(
            f"cannot import a {type(module).__name__} with a forward hook, such as weight_norm "
            "adds; remove the hook"
        )
    name = _get_torch_name(module)
    if isinstance(module, list | tuple) or name in ("Sequential", "ModuleList"):
        for child in module:
            yield from _flatten_modules(child)
    elif name == "Linear":
        bias = 0.0 if module.bias is None else convert_tensor(module.bias)
        yield Affine(convert_tensor(module.weight), bias)
    elif name:
        yield module
    elif isinstance(module, find_classes("stable_baselines3.common.policies", "BasePolicy")):
        raise ValueError("pass the model, not its policy, which lacks the model's VecNormalize")
    elif callable(module):
        yield from trace_modules(module)
    else:
        raise ValueError(
            "expected a PyTorch module, a list of modules, a function of a tensor or a "
            f"Stable-Baselines3 model, not {type(module).__name__}"
        )


def _get_input_size(modules: list[Any]) -> int:
    for module in modules:
        if isinstance(module, Affine):
            return module.matrix.shape[1]
        if isinstance(module, nn.RNNBase | nn.RNNCellBase):
            return module.input_size
    raise ValueError("the model has no Linear module")


def _add_module(builder: _NetworkBuilder, module: Any) -> None:
    name = _get_torch_name(module)
    activation, attributes = _ACTIVATIONS.get(name, ("", {}))
    if isinstance(module, Affine):
        builder.add_affine(module.matrix, module.bias)
    elif isinstance(module, Scaling):
        if np.any(module.factor != 1) or np.any(module.offset):
            builder.add_scaling(module.factor, module.offset)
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
    match _get_sb3_name(policy):
        case "ActorCriticPolicy" | "RecurrentActorCriticPolicy":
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
                "expected a Stable-Baselines3 PPO, A2C, SAC, TD3 or DQN model with an MlpPolicy, "
                f"or a RecurrentPPO with an MlpLstmPolicy; not {type(policy)}. gx.verify also "
                "takes any callable"
            )
    if _get_sb3_name(extractor) != "FlattenExtractor":
        raise ValueError(f"cannot import the features extractor {type(extractor).__name__}")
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
    """Compile a copy of a PyTorch module or function, or of a Stable-Baselines3 model's actor.

    The policy computes in float64 what the model does in evaluation mode, or with
    `deterministic=True`. Of two outputs the larger wins: the first gives the action −1 (left), and
    the second 1 (right). An `env` with a continuous action requires one output.

    Args:
        model: A module or a function that maps observations to deterministic actions, or a list of
            them in the order in which they apply. A `forward` or a function is traced. The list
            may have a `GRU`, an `LSTM` or their cells, whose state starts as zeros. Otherwise a
            PPO, A2C, SAC, TD3 or DQN model with an `MlpPolicy`, or sb3-contrib's `RecurrentPPO`.
        vec_normalize: The `VecNormalize` of a loaded model, or False if it had none.
        env: The training env or vector env, with its wrappers. The default is the model's own.

    Returns:
        A policy that takes the observation of the env without wrappers. It includes what the
        training env's `NormalizeObservation`, `VecNormalize` and `VecFrameStack` do, and a
        `TransformObservation` that clips.

    Raises:
        ValueError: The model has an unsupported module or action space, the training env has a
            wrapper of unknown effect, or the statistics of a normalization are missing.
    """
    modules, bound = _get_sb3_actor(model.policy) if is_sb3_model(model) else ([model], None)
    modules = list(_flatten_modules(modules))
    builder = _NetworkBuilder(_get_input_size(modules))
    training_env = read_training_env(model, env, vec_normalize)
    transforms, task = training_env.transforms, training_env.task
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
    has_softmax = _get_torch_name(modules[-1]) in ("Softmax", "LogSoftmax")
    for module in modules[: len(modules) - has_softmax]:
        _add_module(builder, module)
    if builder.output_size == 2:
        if training_env.action_space not in (None, spaces.Discrete(2)):
            raise ValueError(
                "the model has 2 outputs, but the env's action space is "
                f"{training_env.action_space}, not Discrete(2). For a Gaussian head, pass a "
                "function that selects the mean, such as lambda x: model(x)[..., :1]"
            )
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
