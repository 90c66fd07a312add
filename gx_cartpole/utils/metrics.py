"""A metric declares how tables, plots, pages and the command show one measured number."""

from dataclasses import dataclass

from .validation import validate_choice


@dataclass(frozen=True)
class Metric:
    """A number that describes a policy or a search, with the way to show it.

    A task lists its own in `metrics`. Each is the mean, over the test episodes, of the entry of
    `get_final_info` that has its name.

    Attributes:
        name: The key of the value, which must be a Python identifier.
        label: The words that readers see. The default is `name` with spaces for underscores.
        unit: The unit that follows the value, if it has one.
        format: A format specification, such as ".3f" or ".1%".
        direction: "maximize" or "minimize", or None if neither a high nor a low value is better.

    Raises:
        ValueError: An attribute is invalid.
    """

    name: str
    label: str = ""
    unit: str = ""
    format: str = ",.6g"
    direction: str | None = None

    def __post_init__(self) -> None:
        for field in ("name", "label", "unit", "format"):
            if not isinstance(value := getattr(self, field), str):
                raise ValueError(f"a metric's {field} must be a string, not {value!r}")
        if not self.name.isidentifier():
            raise ValueError(f"a metric's name must be a Python identifier, not {self.name!r}")
        if self.direction is not None:
            direction = validate_choice("direction", self.direction, ("maximize", "minimize"))
            object.__setattr__(self, "direction", direction)
        try:
            self.format_value(0.5)
        except ValueError as error:
            raise ValueError(f"format={self.format!r} cannot format a float: {error}") from None
        object.__setattr__(self, "label", self.label or self.name.replace("_", " "))

    @property
    def sign(self) -> int:
        """The factor that makes higher values better."""
        return -1 if self.direction == "minimize" else 1

    @property
    def remark(self) -> str:
        """The unit, and a remark if lower values are better, which readers would not assume."""
        parts = self.unit, "lower is better" * (self.direction == "minimize")
        return ", ".join(filter(None, parts))

    @property
    def axis_label(self) -> str:
        """The label, followed by `remark` in parentheses."""
        return f"{self.label} ({self.remark})" if self.remark else self.label

    def format_value(self, value: float) -> str:
        """Return `value` in the metric's format, without its unit."""
        return format(value, self.format)

    def format_quantity(self, value: float) -> str:
        """Return `value` with its unit, and with a remark if lower values are better."""
        text = f"{self.format_value(value)} {self.unit}".rstrip()
        return text + " (lower is better)" * (self.direction == "minimize")
