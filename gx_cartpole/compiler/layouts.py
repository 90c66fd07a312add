"""This module names the ranges of flat buffers."""

from itertools import accumulate


class Layout:
    """A layout names consecutive ranges of a flat buffer. `layout[name]` is a range's slice."""

    def __init__(self, **sizes: int) -> None:
        stops = list(accumulate(sizes.values()))
        self._slices = {k: slice(x - sizes[k], x) for k, x in zip(sizes, stops, strict=True)}
        self.size = stops[-1]

    def __getitem__(self, name: str) -> slice:
        return self._slices[name]

    def get_offset(self, name: str) -> int:
        return self._slices[name].start
