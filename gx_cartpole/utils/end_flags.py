"""End flags that tell a policy when the next episode of their rows starts."""

from typing import Any

import numpy as np


class EndFlags(np.ndarray):
    """`terminated` or `truncated` of a vector env that resets an ended episode in its next step.

    A loop passes such an episode's last observation to the policy after `policy.reset(flags)`, so
    that method has to know the autoreset mode. Copies and element-wise logic keep the declaration.

    Attributes:
        awaits_reset: The env's own mask of the rows whose next episode has not started yet.
    """

    awaits_reset: np.ndarray | None

    def __array_finalize__(self, source: Any) -> None:
        has_same_rows = self.dtype == bool and self.shape == getattr(source, "shape", None)
        self.awaits_reset = getattr(source, "awaits_reset", None) if has_same_rows else None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Return plain arrays and scalars from arithmetic and reductions."""
        if array.dtype == bool and array.shape == self.shape and array.ndim:
            return mark_end_flags(array, self.awaits_reset)
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> Any:
        return np.asarray(self).__reduce__()

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def mark_end_flags(flags: np.ndarray, awaits_reset: np.ndarray | None) -> EndFlags:
    marked = flags.view(EndFlags)
    marked.awaits_reset = awaits_reset
    return marked
