"""This module registers network kinds, and reads networks and policies from files."""

from typing import Any

from ..tasks.registry import deserialize_task
from ..utils import storage
from ..utils.validation import (
    is_built_in,
    validate_mapping,
    validate_registered,
)
from .architecture import Architecture, Network
from .base import Policy
from .controller import Controller
from .elman import Elman
from .energy_swing_up import EnergySwingUp
from .frame_stack import FrameStack
from .gated import Gru, Lstm
from .graph import Graph
from .layered import LayeredGraph
from .linear import Linear
from .lqg import Lqg
from .mlp import Mlp
from .single_layer import SingleLayer

_NETWORK_KINDS: dict[str, type[Network | Controller]] = {}


def register_network[T: type[Network | Controller]](network_class: T) -> T:
    """Make the files of a network kind or a controller loadable. It is also a class decorator.

    Args:
        network_class: A dataclass that subclasses `Network` or `Controller`. It replaces a
            user's earlier class of the same `kind`.

    Returns:
        The same class.

    Raises:
        ValueError: `network_class` is not such a dataclass, or its `kind` is built in.
    """
    is_network = isinstance(network_class, type) and issubclass(network_class, Network | Controller)
    has_kind = hasattr(network_class, "kind")
    if not (is_network and hasattr(network_class, "__dataclass_fields__") and has_kind):
        raise ValueError(
            f"{network_class!r} must be a dataclass that subclasses gx.Network or gx.Controller"
        )
    if is_built_in(_NETWORK_KINDS.get(network_class.kind)):
        raise ValueError(f"the network kind {network_class.kind!r} is built in; choose another")
    _NETWORK_KINDS[network_class.kind] = network_class
    return network_class


for _network_class in (
    *(Mlp, Elman, Gru, Lstm, Linear, SingleLayer),
    *(Graph, LayeredGraph, FrameStack, Lqg, EnergySwingUp),
):
    register_network(_network_class)


def deserialize_network(document: dict[str, Any]) -> Architecture:
    fields = dict(validate_mapping("network", document))
    if "kind" not in fields:
        raise ValueError(f'the network needs a "kind": one of {", ".join(_NETWORK_KINDS)}')
    kind = fields.pop("kind")
    kind = validate_registered("network kind", kind, _NETWORK_KINDS, "register_network")
    values = {name: _deserialize_field(value) for name, value in fields.items()}
    return _NETWORK_KINDS[kind].deserialize(values)


def _deserialize_field(value: Any) -> Any:
    """Restore the tuples that JSON made lists, since a network must be hashable."""
    if isinstance(value, dict):  # A controller's field may hold another controller.
        return deserialize_network(value).deserialize_policy({}, None)
    return tuple(map(_deserialize_field, value)) if isinstance(value, list) else value


def deserialize_policy(document: dict[str, Any]) -> Policy:
    network = deserialize_network(validate_mapping("policy", document)["network"])
    task = None if document.get("env") is None else deserialize_task(document["env"])
    if task:
        network.validate_for_task(task)
    return network.deserialize_policy(document, task)


def load(path: storage.PathLike) -> Policy:
    """Read a policy from a file.

    Args:
        path: A file that `Policy.save` wrote, or the file of a result in a study's directory.

    Returns:
        The policy, with the task on which it was trained if the file names one.

    Raises:
        ValueError: The content is invalid, names a network kind or task that is not registered, or
            holds a controller whose formula has been edited since.
        OSError: The file cannot be read.
    """
    with storage.read_json(path, "policy", "result") as content:
        policy = deserialize_policy(content.get("policy", content))
        if isinstance(policy, Controller):
            policy.network.validate_stored_formula()
        return policy
