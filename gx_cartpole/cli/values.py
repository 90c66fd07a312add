"""This module parses the values of command-line options."""

import ast
import itertools
import math
import re
import runpy
from argparse import ArgumentTypeError
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from ..perturbations.distributions import DISTRIBUTIONS
from ..utils.storage import expand_path

_CONSTANTS = frozendict(
    true=True, false=False, none=None, null=None, inf=math.inf, infinity=math.inf, nan=math.nan
)
_GROUPED_INTEGER = r"[1-9]\d{0,2}(?:,\d{3})+"
_MAX_INTEGER_DIGITS = 30


class _ReplaceNames(ast.NodeTransformer):
    """JSON's constants become Python's, and any other identifier a string."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """Evaluate a distribution, such as Uniform(0.5, 2) or gx.Normal(1, std=0.1)."""
        name = ast.unparse(node.func).lower().removeprefix("gx.")
        if name not in DISTRIBUTIONS:
            return node
        arguments = [ast.literal_eval(x) for x in node.args]
        keywords: Any = {x.arg: ast.literal_eval(x.value) for x in node.keywords}
        try:
            return ast.Constant(DISTRIBUTIONS[name](*arguments, **keywords))
        except (TypeError, ValueError) as error:
            raise ArgumentTypeError(f"{ast.unparse(node)}: {error}") from None

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(_CONSTANTS.get(node.id.lower(), node.id))


def _parse_value(text: str) -> Any:
    """Return a JSON or Python literal's value, or else the text itself. Nothing is executed."""
    try:
        value = ast.literal_eval(_ReplaceNames().visit(ast.parse(text, mode="eval")))
    except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
        return text
    return value.lower() if isinstance(value, str) else value


def _load_function(text: str) -> Any:
    """Load a function such as rewards.py:effort. This runs the file, as an import would."""
    path, _, name = text.rpartition(":")
    if not path.lower().endswith(".py"):
        raise ArgumentTypeError(f"expected a function as FILE.py:NAME, not {text!r}")
    try:
        definitions = runpy.run_path(str(expand_path(path)))
    except Exception as error:
        raise ArgumentTypeError(f"cannot run {path}: {type(error).__name__}: {error}") from None
    if not callable(definitions.get(name)):
        raise ArgumentTypeError(f"{path} defines no function {name!r}")
    return definitions[name]


def parse_setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    name = name.lower().replace("-", "_")
    if name in ("reward_function", "fitness_function") and value.lower() not in ("none", "null"):
        return name, _load_function(value)
    if name == "config_path":
        return name, value
    is_count = name in ("max_evaluations", "max_steps", "max_simulated_steps")
    if is_count and re.fullmatch(_GROUPED_INTEGER, value):
        return name, parse_integer(value)
    return name, _parse_value(value.replace("−", "-"))


def parse_sweep(text: str) -> tuple[str, list[Any]]:
    """Parse a sweep such as sigma=0.3,1 or half_length=[0.5,0.05],[0.5,0.1]."""
    name, equals, values = (part.strip() for part in text.replace("−", "-").partition("="))
    if not (equals and values):
        raise ArgumentTypeError(f"expected NAME=VALUE,VALUE, not {text!r}")
    if re.search(r"\d,0\d\d(?![\d.])|(?<![\d.])\d{1,2},\d{3}(?![\d.])", values):
        raise ArgumentTypeError(
            f"a comma in {text!r} may separate values or group digits; write numbers without "
            "commas, and put a space after a separating comma"
        )
    try:
        node = ast.parse(values, mode="eval").body
        nodes = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
        parts = [str(ast.get_source_segment(values, x)) for x in nodes]
    except SyntaxError, ValueError, RecursionError, MemoryError:
        parts = values.split(",")
    return parse_setting(f"{name}=None")[0], [parse_setting(f"{name}={x}")[1] for x in parts]


def parse_integer(text: str) -> int:
    """Parse an integer such as 100000, 100_000, 100,000 or 1e5."""
    digits = text.strip()
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits):
        raise ArgumentTypeError(f"the point in {text!r} may be decimal or group digits; omit it")
    if re.fullmatch(_GROUPED_INTEGER, digits):
        digits = digits.replace(",", "")
    try:
        number = Decimal(digits)
        if number.adjusted() < _MAX_INTEGER_DIGITS and number == int(number):
            return int(number)
    except ArithmeticError, ValueError:
        pass
    raise ArgumentTypeError(f"expected an integer such as 100000 or 1e5, not {text!r}")


def parse_seeds(text: str) -> Iterable[int]:
    """Parse seeds such as 1-20 or 3,5,8. Ambiguous text is rejected."""
    text = text.strip().replace("–", "-")
    if text.isdecimal() and int(text) > 1:
        raise ArgumentTypeError(
            f"{text} may be a count or a seed; write 1-{text} for {text} seeds, "
            f"or {text}-{text} for that seed alone"
        )
    if re.search(r"\d,0\d\d(?!\d)|-\s*\d{1,3},\d{3}\s*(?:,|$)", text):
        raise ArgumentTypeError(
            f"a comma in {text!r} may separate seeds or group digits; write numbers without "
            "commas, as in 1-1000, and put a space after a separating comma, as in '1-20, 100'"
        )
    parts = [re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", part) for part in text.split(",")]
    ranges = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
    if len(ranges) < len(parts) or not all(ranges):
        raise ArgumentTypeError(f"expected seeds such as 1-20 or 3,5,8, not {text!r}")
    return itertools.chain(*ranges)
