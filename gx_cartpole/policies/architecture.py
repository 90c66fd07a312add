"""An architecture is a policy without its weights: a network, or the formula of a controller."""

import copy
import dataclasses
import functools
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from ..tasks.compiled import CompiledTask
from ..utils.validation import is_built_in, validate_keywords
from .computation import Computation
from .wiring import Wiring
lazy from .base import Policy

MAX_UNITS = 4096
MAX_WEIGHTS = 1_000_000


class Architecture(ABC):
    """Evaluations and searches use this interface, which networks and controllers share."""

    kind: ClassVar[str]
    n_inputs: int
    # Whether it has weights of its own, from which a search starts and to which it adds offsets.
    has_start: ClassVar[bool] = False

    @property
    @abstractmethod
    def n_weights(self) -> int:
        """Return the number of weights that a policy of this network has."""

    @abstractmethod
    def get_memory_size(self) -> int:
        """Return the number of entries in the recurrent state."""

    @abstractmethod
    def get_computation(self, input_count: int | None) -> Computation:
        """Return what kernels run. A network with a fixed `n_inputs` ignores `input_count`."""

    @abstractmethod
    def copy_uncompiled(self) -> Self:
        """Return an equal architecture without its computation, which thus follows an edit."""

    @abstractmethod
    def policy(self, weights: ArrayLike, task: CompiledTask | None = None) -> Policy:
        """Return the policy with these `weights`, which was trained on `task`."""

    @abstractmethod
    def serialize(self) -> dict[str, Any]:
        """Return the kind and the fields, as a policy file stores them."""

    @abstractmethod
    def deserialize_policy(self, document: Mapping[str, Any], task: CompiledTask | None) -> Policy:
        """Return the policy of a file's `document`, whose "network" is this architecture."""

    @property
    @abstractmethod
    def is_built_in(self) -> bool:
        """Return whether this package defines the computation, so that no edit can change it."""

    def decode_candidates(self, candidates: Any) -> Any:
        """Return the weights that an optimizer's vector, or rows of them, stand for."""
        return candidates

    def format_shape(self) -> str:
        """Return a few words on the architecture, for a table's cell."""
        return self.kind

    def format_summary(self) -> str:
        """Return a description of one line, however large the network is."""
        return f"{textwrap.shorten(repr(self), 160, placeholder=' …')}, {self.n_weights:,} weights"

    def validate_for_task(self, task: CompiledTask) -> None:
        """Raise `ValueError` unless `n_inputs` is the size of an observation of `task`."""
        if self.n_inputs != task.observation_size:
            raise ValueError(
                f"the network takes {self.n_inputs} inputs, but {task.id} has "
                f"{task.observation_size} observations: it was made for another task"
            )


class Network(Architecture):
    """A network is an architecture without weights.

    Subclass it as a frozen dataclass that defines `n_inputs`, `n_weights` and `wire`. A policy
    file stores its fields.

    Attributes:
        kind: The name of the class in files, after `register_network`. The default is the
            class's name.
        n_inputs: The number of entries in an observation.
    """

    def __init_subclass__(cls) -> None:
        # With an inherited kind, a saved policy would load as the parent class.
        cls.kind = vars(cls).get("kind", cls.__name__)

    @abstractmethod
    def wire(self) -> Wiring:
        """Return the layers, with the index of each connection's weight."""

    @functools.cached_property
    def wiring(self) -> Wiring:
        """Return the validated result of `wire`, which an instance keeps from its first use on."""
        # A user's `wire` may read a global, so equal instances can differ.
        return _get_shared_wiring(self) if self.is_built_in else _build_wiring(self)

    @property
    def is_built_in(self) -> bool:
        """Return whether this package defines the computation, so that no edit can change it."""
        return is_built_in(type(self))

    def get_memory_size(self) -> int:
        """Return the number of entries in the recurrent state."""
        return self.wiring.recurrent_size

    def get_computation(self, input_count: int | None) -> Computation:
        """Return what kernels run. A network with a fixed `n_inputs` ignores `input_count`."""
        return self.wiring

    def copy_uncompiled(self) -> Self:
        """Return an equal network that calls `wire` again."""
        network = copy.copy(self)
        vars(network).pop("wiring", None)
        return network

    def policy(self, weights: ArrayLike, task: CompiledTask | None = None) -> Policy:
        """Return a policy of this network.

        Args:
            weights: The `n_weights` weights, which are copied.
            task: The task on which the policy was trained, if that is known.

        Raises:
            ValueError: `weights` has another shape, or an entry that is not a finite number.
        """
        return Policy(self, weights, task)

    @classmethod
    def deserialize(cls, values: Mapping[str, Any]) -> Network:
        """Return the network whose fields a file stores as `values`."""
        try:
            return cls(**values)
        except TypeError as error:
            raise ValueError(f"the network has a missing or unknown field: {error}") from None

    def serialize(self) -> dict[str, Any]:
        """Return the kind and the fields, as a policy file stores them."""
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {"kind": self.kind, **{field.name: getattr(self, field.name) for field in fields}}

    def deserialize_policy(self, document: Mapping[str, Any], task: CompiledTask | None) -> Policy:
        """Return the policy with the weights of a file's `document`."""
        validate_keywords("key", document, ("env", "network", "weights"))
        if any(isinstance(weight, bool) for weight in document["weights"]):
            raise ValueError("weights must hold numbers only, not true or false")
        return self.policy(document["weights"], task)


def _build_wiring(network: Network) -> Wiring:
    wiring = network.wire()
    wiring.validate(network.n_inputs, network.n_weights)
    return wiring


_get_shared_wiring = functools.lru_cache(maxsize=256)(_build_wiring)
