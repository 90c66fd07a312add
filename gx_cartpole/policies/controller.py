"""A controller is a policy that is written as a formula, and whose weights are its fields."""

import annotationlib
import contextlib
import dataclasses
import functools
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..compiler.nodes import STATEFUL_FORMULA_MESSAGE
from ..compiler.purity import trace_pure_function
from ..compiler.tracing import Trace
from ..math import Number, Numbers
from ..tasks.compiled import CompiledTask
from ..utils.validation import (
    FloatArray,
    is_built_in,
    set_fields,
    validate_array,
    validate_integer,
    validate_keywords,
)
from .architecture import MAX_UNITS, Architecture
from .base import Policy
from .controller_fields import Template, fill_template, list_fields, split_fields
from .traced_step import TracedStep

_MAX_UNDECLARED_INPUTS = 64


@dataclass(frozen=True, eq=False, repr=False)
class Controller(Policy, ABC):
    """A controller is a policy that is written as a formula.

    Subclass it as a frozen dataclass that defines `compute_action`. Float fields, and tuples of
    floats at any depth, are its weights, which a search can tune. Ints, bools, strings and fields
    whose default is `gx.fixed(value)` are constants. If the subclass defines `n_inputs`, an
    observation must have that many entries.

    Attributes:
        kind: The name of the class in files, after `register_network`. The default is the
            class's name.
        memory_size: The number of entries in the memory, which starts as zeros. It is a class
            attribute or a property, and 0 by default.
        task: The task for which the controller was made, or None. `attach_env` sets it.
    """

    kind: ClassVar[str]
    task: CompiledTask | None = dataclasses.field(
        default=None, kw_only=True, compare=False, repr=False
    )

    if TYPE_CHECKING:  # Only a property can be overridden by both an attribute and a property.

        @property
        def memory_size(self) -> int: ...
    else:
        memory_size = 0

    def __init_subclass__(cls) -> None:
        # With an inherited kind, a saved controller would load as the parent class.
        cls.kind = vars(cls).get("kind", cls.__name__)
        annotations = annotationlib.get_annotations(cls, format=annotationlib.Format.STRING)
        for name, annotation in annotations.items():
            if name in (*vars(Policy), "kind", "task") and "ClassVar" not in annotation:
                raise ValueError(f"rename the field {cls.__name__}.{name}: a policy has that name")

    @abstractmethod
    def compute_action(self, observation: Numbers, memory: Numbers) -> tuple[Number, Numbers]:
        """Compute one step, with operators and `gx.math`. It must have no side effects.

        Args:
            observation: A list with the entries of the observation.
            memory: A list of the `memory_size` numbers that the previous step returned.

        Returns:
            The action, which is one number, and the next memory, which is a list.
        """

    @functools.cached_property
    def _structure(self) -> tuple[Template, tuple[float, ...]]:
        cls = type(self)
        if "__dataclass_fields__" not in vars(cls) and annotationlib.get_annotations(cls):
            raise ValueError(f"{cls.__name__} has fields, so it needs @dataclass(frozen=True)")
        if not isinstance(self.task, CompiledTask | None):
            raise ValueError(f"task cannot be {reprlib.repr(self.task)}; call attach_env(env)")
        fields = {field.name for field in dataclasses.fields(self)}
        for name in vars(self).keys() - fields - set(dir(Policy)):
            # A formula sees only the fields, so it would read the class's value.
            if hasattr(cls, name) and not isinstance(getattr(cls, name), functools.cached_property):
                raise ValueError(f"{cls.__name__}.{name} is set on the instance; use a property")
        return split_fields(self)

    @functools.cached_property
    def _inner_controllers(self) -> list[Controller]:
        return list(_list_controllers(self))[1:]

    @property
    def network(self) -> ControllerArchitecture:
        """Return the class and the constants, with the weights from which a search starts."""
        # Each use follows an edit to the formula, unless a search or a file has fixed the formula.
        return self._built_in_network or self._create_network()

    @functools.cached_property
    def _built_in_network(self) -> ControllerArchitecture | None:
        network = self._create_network() if is_built_in(type(self)) else None
        return network if network and network.is_built_in else None

    def _create_network(self) -> ControllerArchitecture:
        for inner in self._inner_controllers:
            inner.network.validate_unedited()
        origin = vars(self).get("_origin", ({}, None))
        return ControllerArchitecture(type(self), *self._structure, *origin)

    @property
    def weights(self) -> FloatArray:
        """Return the floats of all fields, in order, as a read-only array."""
        return np.frombuffer(np.array(self._structure[1]).tobytes())

    def _find_task(self) -> CompiledTask | None:
        """Return `task`, or else that of the controllers in the fields, whose units apply here."""
        if self.task:
            return self.task
        tasks = [x.task for x in self._inner_controllers if x.task]
        if len({(x.step_seconds, x.get_observation_scale()) for x in tasks}) > 1:
            raise ValueError(
                f"the controllers in {self.kind} were made for different values of step_seconds "
                "or observation_scale; call attach_env(env) to declare those of the whole"
            )
        return next(iter(tasks), None)

    @classmethod
    def create_unchecked(cls, values: Mapping[str, Any]) -> Self:
        """Set fields without `__post_init__`, which could refuse tuned or symbolic values."""
        controller = object.__new__(cls)
        set_fields(controller, **{"task": None, **values})
        return controller

    @classmethod
    def deserialize(cls, values: Mapping[str, Any]) -> ControllerArchitecture:
        """Return the `network` of the controller whose fields a file stores as `values`."""
        names = [field.name for field in list_fields(cls)]
        validate_keywords(f"{cls.kind} field", values, names)
        if missing := [name for name in names if name not in values and not hasattr(cls, name)]:
            raise ValueError(f"the controller lacks the field {missing[0]}")
        return cls.create_unchecked(values).network

    def serialize(self, has_env: bool = True) -> dict[str, Any]:
        document = super().serialize(has_env)
        del document["weights"]  # The fields hold them.
        return document | {"formula": self.network.describe_formula(self._find_task())}


class StoredFormula(NamedTuple):
    """A file identifies the formula of its controller by the trace for one observation size."""

    n_inputs: int
    digest: str


@dataclass(frozen=True, eq=False)
class ControllerArchitecture(Architecture):
    """The architecture of a controller is its class and its constants. Equal ones share lanes."""

    has_start = True

    controller_class: type[Controller]
    template: Template
    start: tuple[float, ...]
    steps: dict[int, TracedStep]  # those traced so far, by number of inputs
    stored_formula: StoredFormula | None = None

    def __hash__(self) -> int:
        return hash((self.controller_class, self.template))

    def __eq__(self, other: object) -> bool:
        """Compare the traces too, since a global may have changed after one was made."""
        if not isinstance(other, ControllerArchitecture):
            return False
        first, second = ((x.controller_class, x.template, x.stored_formula) for x in (self, other))
        return first == second and all(
            self.get_computation(count).digest == other.get_computation(count).digest
            for count in list(self.steps or other.steps)
        )

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.controller_class.kind

    @property
    def n_inputs(self) -> Any:  # type: ignore[override]
        """Return the declared number of inputs, or None."""
        count = getattr(self._prototype, "n_inputs", None)
        return None if count is None else validate_integer("n_inputs", count, 1, MAX_UNITS)

    @property
    def n_weights(self) -> int:
        return len(self.start)

    def get_memory_size(self) -> int:
        size = self._prototype.memory_size
        return validate_integer(f"{self.kind}.memory_size", size, 0, MAX_UNITS)

    def decode_candidates(self, candidates: Any) -> Any:
        """Candidates are offsets in units of each weight, so that settings suit any gains."""
        start = np.array(self.start)
        return start + np.where(start == 0, 1.0, np.abs(start)) * candidates

    @functools.cached_property
    def is_built_in(self) -> bool:
        return all(is_built_in(type(x)) for x in _list_controllers(self._prototype))

    def get_computation(self, input_count: int | None) -> TracedStep:
        if input_count in self.steps:
            return self.steps[input_count]
        if not (input_count := self.n_inputs or input_count):
            raise ValueError(
                f"the number of inputs of {self.kind} is unknown; give it an env with "
                "attach_env(env), or define n_inputs in its class"
            )
        if input_count not in self.steps:
            self.validate_stored_formula()
            self.steps[input_count] = self._trace_current_formula(input_count)
        return self.steps[input_count]

    def _trace_current_formula(self, input_count: int) -> TracedStep:
        if self.is_built_in:
            return _trace_unchanging_formula(self.copy_uncompiled(), input_count)
        return _trace_formula(self, input_count)

    def validate_stored_formula(self) -> None:
        """Raise ValueError if the controller was saved with another formula than its class has."""
        stored = self.stored_formula
        if stored and not self._trace_current_formula(stored.n_inputs).digest.startswith(
            stored.digest
        ):
            raise ValueError(
                f"{self.kind}.compute_action, or a value that it reads, has changed since the "
                'controller was saved. Restore it, or set the file\'s "formula" to null to use the '
                "saved fields with the new formula"
            )

    def validate_unedited(self) -> None:
        """Another controller calls the current formula, which must be that of a search or file."""
        self.validate_stored_formula()
        if any(x.digest != self._trace_current_formula(k).digest for k, x in self.steps.items()):
            raise ValueError(
                f"{self.kind}.compute_action, or a value that it reads, has changed since this "
                "controller was tuned, so another controller cannot hold it; restore the formula"
            )

    def describe_formula(self, task: CompiledTask | None) -> dict[str, Any] | None:
        """Return what a file stores to detect an edit. Migrations cover built-in controllers."""
        if self.stored_formula or self.is_built_in:
            return self.stored_formula and self.stored_formula._asdict()
        known = self.n_inputs or (task and task.observation_size) or next(iter(self.steps), 0)
        # Without a known size, the smallest that the formula accepts identifies it as well.
        for count in [known] if known else range(1, _MAX_UNDECLARED_INPUTS + 1):
            with contextlib.suppress(ValueError):
                return {"n_inputs": count, "digest": self.get_computation(count).digest[:16]}
        return None

    def copy_uncompiled(self) -> Self:
        return dataclasses.replace(self, steps={})

    @functools.cached_property
    def _prototype(self) -> Controller:
        return self._bind_weights(self.start)

    def _bind_weights(self, weights: Numbers, **attributes: Any) -> Controller:
        values = fill_template(self.template, weights)
        return self.controller_class.create_unchecked(values | attributes)

    def policy(self, weights: ArrayLike, task: CompiledTask | None = None) -> Controller:
        values = validate_array("weights", weights, self.n_weights).tolist()
        origin = self.steps, self.stored_formula
        return self._bind_weights(values, task=task, **{"_origin": origin} if any(origin) else {})

    def serialize(self) -> dict[str, Any]:
        fields = fill_template(self.template, self.start)
        return {"kind": self.kind, **{name: _serialize_field(x) for name, x in fields.items()}}

    def deserialize_policy(self, document: Mapping[str, Any], task: CompiledTask | None) -> Policy:
        validate_keywords("key", document, ("env", "network", "formula"))
        stored = None
        if formula := document.get("formula"):
            count = validate_integer("the formula's n_inputs", formula["n_inputs"], 1, MAX_UNITS)
            stored = StoredFormula(count, str(formula["digest"]))
        return dataclasses.replace(self, stored_formula=stored).policy(self.start, task)

    def format_summary(self) -> str:
        rounded = tuple(float(f"{weight:.4g}") for weight in self.start)
        return Architecture.format_summary(dataclasses.replace(self, start=rounded))

    def validate_for_task(self, task: CompiledTask) -> None:
        if self.n_inputs:
            super().validate_for_task(task)

    def __repr__(self) -> str:
        return repr(self._prototype)


def _serialize_field(value: Any) -> Any:
    if isinstance(value, Controller):
        return value.network.serialize()
    return tuple(map(_serialize_field, value)) if isinstance(value, tuple) else value


def _list_controllers(value: Any) -> Iterator[Controller]:
    """Yield each controller in `value`, and then those that its fields hold."""
    if isinstance(value, Controller):
        yield value
        value = [getattr(value, field.name) for field in list_fields(type(value))]
    for entry in value if isinstance(value, tuple | list) else ():
        if not isinstance(entry, (float, str)):  # This only saves time.
            yield from _list_controllers(entry)


def resolve_network(value: Any) -> Any:
    """Return the network that a controller stands for, and any other `value` unchanged."""
    return value.network if isinstance(value, Controller) else value


def _validate_outputs(outputs: Any, memory_size: int) -> Numbers:
    if not (isinstance(outputs, tuple | list) and len(outputs) == 2):
        raise ValueError("it must return a pair: the action, and the next memory as a list")
    action, memory = outputs
    if isinstance(action, tuple | list):
        raise ValueError("the action must be one number, not a list")
    if not (isinstance(memory, tuple | list | np.ndarray) and np.iterable(memory)):
        raise ValueError("the next memory must be a list, even if it has one entry or none")
    if len(memory) != memory_size:
        raise ValueError(f"the next memory has length {len(memory)}, but {memory_size=}")
    return [action, *memory]


def _trace_formula(network: ControllerArchitecture, input_count: int) -> TracedStep:
    cls, memory_size = network.controller_class, network.get_memory_size()

    def compute_outputs(*inputs: Number) -> Numbers:
        first_weight = input_count + memory_size
        controller = network._bind_weights(inputs[first_weight:])
        before = dict(vars(controller))
        observation, memory = inputs[:input_count], inputs[input_count:first_weight]
        outputs = controller.compute_action(list(observation), list(memory))
        for name, value in vars(controller).items():
            is_changed = before.get(name, ...) is not value
            if is_changed and not isinstance(getattr(cls, name, None), functools.cached_property):
                raise ValueError(STATEFUL_FORMULA_MESSAGE)
        return _validate_outputs(outputs, memory_size)

    usage = (
        f"It gets an observation of length {input_count} and a memory of length {memory_size}, "
        "and self has only its fields, class attributes and properties"
    )
    count, label = input_count + memory_size + network.n_weights, f"{cls.__name__}.compute_action"
    trace = trace_pure_function(cls, compute_outputs, count, label, usage, has_list=True)
    return _create_step(input_count, memory_size, network.n_weights, trace, repr(trace.constants))


@functools.lru_cache(maxsize=64)
def _create_step(
    input_count: int, memory_size: int, weight_count: int, trace: Trace, _: str
) -> TracedStep:
    """Reuse a formula's digests and program. The last argument tells −0.0 from 0.0."""
    return TracedStep(input_count, memory_size, weight_count, trace)


_trace_unchanging_formula = functools.lru_cache(maxsize=64)(_trace_formula)
