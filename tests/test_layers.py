import ast
from importlib.util import resolve_name
from pathlib import Path

import gx_cartpole as gx

# A module imports from its own part, and from earlier lines only.
LAYERS = [
    ["math", "utils"],
    ["scenarios"],
    ["compiler"],
    ["perturbations"],
    ["tasks"],
    ["policies", "presets"],
    ["rollout", "baselines"],
    ["envs", "control"],
    ["agents", "planning", "jax"],
    ["evaluation"],
    ["search"],
    ["studies"],
    ["report"],
    ["analysis", "fitting"],
    ["cli"],
    ["__init__", "__main__"],
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}


PACKAGE = Path(gx.__file__).parent


def find_imported_parts(source, package):
    """The top-level parts of gx_cartpole that `source` imports, in any spelling."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    parts = [[*name.split("."), "__init__"] for name in names]
    return {x[1] if x[1] in LEVEL else "__init__" for x in parts if x[0] == "gx_cartpole"}


def test_find_imported_parts_detects_every_spelling():
    source = "import gx_cartpole.cli, os; from gx_cartpole import solve; lazy from .. import search"
    assert find_imported_parts(source, "gx_cartpole.tasks") == {"cli", "__init__", "search"}


def test_imports_follow_layer_order():
    imports = set()
    for file in PACKAGE.rglob("*.py"):
        parts = file.relative_to(PACKAGE).with_suffix("").parts
        package = ".".join(["gx_cartpole", *parts[:-1]])
        imports |= {(parts[0], x) for x in find_imported_parts(file.read_bytes(), package)}
    assert len(imports) > 50
    assert [(a, b) for a, b in imports if a != b and LEVEL[b] >= LEVEL[a]] == []


def test_public_names_load():
    assert all(getattr(gx, name) for name in gx.__all__)
