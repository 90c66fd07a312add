"""A trace of a PyTorch function or `forward`, as the chain of modules that computes its result."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
lazy import torch
lazy from torch import nn

from ..utils.validation import FloatArray
from .torch_cells import convert_tensor


@dataclass(frozen=True)
class Affine:
    matrix: FloatArray
    bias: Any = 0.0


@dataclass(frozen=True)
class Scaling:
    factor: Any = 1.0
    offset: Any = 0.0


def _convert_constant(value: Any) -> FloatArray:
    if isinstance(value, _Signal):
        raise ValueError("it combines two values that depend on the observation")
    array = convert_tensor(value) if isinstance(value, torch.Tensor) else np.array(value, float)
    if array.ndim and array.size != array.shape[-1]:
        raise ValueError(f"it uses a constant of shape {array.shape}, which is not one row")
    return array.ravel()


class _Signal:
    """A batch of vectors that `steps` compute from the observations.

    An unsupported operation gives a signal with an `error`, which is raised only if the result
    depends on it. A Gaussian actor can thus compute its deviation in any way.
    """

    def __init__(self, steps: tuple[Any, ...] = (), size: int = 0, error: str = "") -> None:
        self.steps, self.feature_count, self.error = steps, size, error  # 0 is an unknown count.

    def append_step(self, step: Any) -> _Signal:
        size = len(step.matrix) if isinstance(step, Affine) else self.feature_count
        return _Signal((*self.steps, step), size, self.error)

    def apply_operation(self, name: str, *args: Any, **kwargs: Any) -> Any:
        is_in_place = kwargs.pop("inplace", False) or name.endswith("_")
        try:
            if (operation := _get_operations().get(name.removesuffix("_"))) is None:
                raise ValueError(f"it uses the operation {name}")
            result = operation(self, *args, **kwargs)
        except (ValueError, TypeError) as error:
            result = _Signal(error=self.error or str(error))
        if is_in_place:
            vars(self).update(vars(result))
        return self if is_in_place else result

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        name, kwargs = function.__name__, dict(kwargs or {})
        if not (args and isinstance(args[0], cls)):
            if name in ("add", "mul", "sub") and len(args) == 2 and isinstance(args[1], cls):
                return args[1].apply_operation("rsub" if name == "sub" else name, args[0], **kwargs)
            if name.endswith("_") or "out" in kwargs:
                raise ValueError(f"it writes into a tensor with {name}")
            return cls(error=f"it uses the operation {name}")
        return args[0].apply_operation(name, *args[1:], **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(self.apply_operation, name)

    def _make_operator(name: Any) -> Any:
        return lambda self, *operands: self.apply_operation(name, *operands)

    __add__, __radd__, __iadd__ = map(_make_operator, ("add", "add", "add_"))
    __sub__, __rsub__, __isub__ = map(_make_operator, ("sub", "rsub", "sub_"))
    __mul__, __rmul__, __imul__ = map(_make_operator, ("mul", "mul", "mul_"))
    __truediv__, __itruediv__, __neg__ = map(_make_operator, ("div", "div_", "neg"))
    __getitem__, __pow__ = map(_make_operator, ("getitem", "pow"))

    def _reject_branch(self, *_: Any) -> NoReturn:
        raise ValueError("it compares, or iterates over, a value that depends on the observation")

    __bool__ = __iter__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _reject_branch  # type: ignore[assignment]


def _select_features(signal: _Signal, index: Any) -> _Signal:
    is_last_axis = isinstance(index, tuple) and len(index) == 2 and index[0] in (..., slice(None))
    if not (is_last_axis and signal.feature_count and isinstance(index[1], int | slice)):
        raise ValueError("it indexes other than x[..., i] or x[..., i:j] after a linear layer")
    return signal.append_step(Affine(np.atleast_2d(np.eye(signal.feature_count)[index[1]])))


def _split_features(signal: _Signal, chunks: int, dim: int = 0) -> tuple[_Signal, ...]:
    if dim not in (1, -1) or not signal.feature_count:
        raise ValueError("it uses chunk other than with dim=-1 after a linear layer")
    size = -(-signal.feature_count // chunks)
    starts = range(0, signal.feature_count, size)
    return tuple(_select_features(signal, np.s_[..., i : i + size]) for i in starts)


def _convert_type(signal: _Signal, dtype: Any) -> _Signal:
    if isinstance(dtype, torch.dtype) and not dtype.is_floating_point:
        raise ValueError(f"it converts to {dtype}")
    return signal


@functools.cache
def _get_operations() -> dict[str, Callable[..., Any]]:
    """Return the supported operations, by the names of PyTorch's functions and methods."""
    convert = _convert_constant
    steps: dict[str, Callable[..., Any]] = {
        "linear": lambda weight, bias=None: Affine(
            convert_tensor(weight), 0.0 if bias is None else convert(bias)
        ),
        "add": lambda other: Scaling(offset=convert(other)),
        "sub": lambda other: Scaling(offset=-convert(other)),
        "rsub": lambda other: Scaling(-1.0, convert(other)),
        "mul": lambda other: Scaling(convert(other)),
        "div": lambda other: Scaling(1 / convert(other)),
        "neg": lambda: Scaling(-1.0),
        "softmax": lambda dim=None, **_: nn.Softmax(dim),
        "log_softmax": lambda dim=None, **_: nn.LogSoftmax(dim),
        **dict.fromkeys(("clamp", "clip"), lambda min, max: nn.Hardtanh(float(min), float(max))),
        **{x.__name__.lower(): x for x in (nn.Tanh, nn.ReLU, nn.ReLU6, nn.Hardtanh)},
        **{x.__name__.lower(): x for x in (nn.Sigmoid, nn.SiLU, nn.ELU)},
        "leaky_relu": nn.LeakyReLU,
    }

    def make_operation(make_step: Any) -> Any:
        return lambda signal, *args, **kwargs: signal.append_step(make_step(*args, **kwargs))

    identities = ("dropout", "flatten", "squeeze", "float", "double", "detach", "cpu")
    return {
        **{name: make_operation(make_step) for name, make_step in steps.items()},
        **dict.fromkeys(identities, lambda signal, *_, **__: signal),
        "getitem": _select_features,
        "chunk": _split_features,
        "to": _convert_type,
    }


def trace_modules(function: Any) -> tuple[Any, ...]:
    """Return the modules, `Affine` maps and `Scaling`s that a module or a function applies."""
    name = getattr(function, "__qualname__", type(function).__name__)
    modes = {x: x.training for x in function.modules()} if isinstance(function, nn.Module) else {}
    try:
        for module in modes:
            module.training = False
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            generator_state = torch.get_rng_state()
            result = function(_Signal())
            if not torch.equal(generator_state, torch.get_rng_state()):
                raise ValueError("it draws random numbers")
        if not isinstance(result, _Signal):
            raise ValueError(f"it returns a {type(result).__name__}, not one traced tensor")
        if result.error:
            raise ValueError(result.error)
    except Exception as error:
        raise ValueError(
            f"cannot import {name}: {error}. Pass the modules of the deterministic action, such as "
            "agent.actor_mean, or a function of it, such as lambda x: torch.tanh(actor(x)[0]). "
            "Recurrent modules must be given in a list. gx.verify also takes any callable"
        ) from error
    finally:
        for module, is_training in modes.items():
            module.training = is_training
    return result.steps
