"""This module upgrades stored documents, with one function per format version."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

type Document = dict[str, Any]

# What version 1 had no settings for.
_NEAT_SETTINGS = frozendict(
    mutation_power=1.0, mutation_noise="normal", survival=0.2, bias_input=1.0
)

# By agent, the values of version 3's new settings that give the behaviour of version 2.
_VERSION_3_SETTINGS: frozendict[str, Document] = frozendict(
    identify={"linear_range": 0.02, "free_cart": False},
    pgpe={"sigma_decay": 1.0},
    cosyne={"crossover": True},
    neat={"weight_limit": None, "tests_champions": False},
)


def _add_observation_scale(env: Document | None) -> None:
    """Add version 1's scale: `track_limit` for the position, and `failure_angle` for angles."""
    if env is None or not env["id"].startswith("Gomez"):
        return
    pole_count, default_degrees = (2, 36) if "DoublePole" in env["id"] else (1, 12)
    angle_scale = env.get("failure_angle", math.radians(default_degrees))
    scale = [env.get("track_limit", 2.4), 2.0, *[angle_scale, 2.0] * pole_count]
    env.setdefault("observation_scale", scale[::2] if "NoVelocity" in env["id"] else scale)


def _migrate_version_1(kind: str, document: Document) -> None:
    match kind:
        case "policy":
            _add_observation_scale(document.get("env"))
        case "run folder":
            _add_observation_scale(document["env"])
            document["release"] = "0.1.0"
            if document["agent"] == "cmaes":
                document["settings"]["margin"] = None
            if document["agent"] == "neat":
                document["settings"] |= _NEAT_SETTINGS
        case "result":
            _migrate_version_1("policy", document["policy"])
            document["success_rate"] = document["versions"] = None
        case "run":
            _migrate_version_1("result", document["result"])
        case "study folder":
            for row in document["rows"]:
                _migrate_version_1("run folder", row)
                row["directory"] = re.sub(r"[^\w-]", "_", f"{row['env']['id']}_{row['agent']}")
                row["versions"] = document["versions"]


def _update_unused_heat(setup: Document, setups: list[Document]) -> None:
    """Update `heat` from the default of release 0.1.0 where one start leaves it without effect."""
    settings = setup["settings"]
    is_old_default = "release" in setup and setup["agent"] == "tuned" and settings["heat"] == 50
    if is_old_default and settings["starts"] == 1:
        updated = setup | {"settings": settings | {"heat": 100}}
        keys = "env", "agent", "network", "max_evaluations", "settings"
        # Release 0.2.0 may have added that study to the directory already.
        if not any(all(x[key] == updated[key] for key in keys) for x in setups):
            setup.update(updated)


def _migrate_version_2(kind: str, document: Document) -> None:
    if kind in ("result", "run"):
        document.get("result", document).update(improvements=None, holdout_success_rate=None)
    setups = {"run folder": [document], "study folder": document.get("rows")}.get(kind) or []
    for setup in (x for x in setups if "agent_defaults" not in x):
        _update_unused_heat(setup, setups)
        if "config_path" not in setup["settings"]:
            setup["settings"] |= _VERSION_3_SETTINGS.get(setup["agent"], {})
        if setup["agent"] == "sane":  # No settings give its earlier operators.
            setup["release"] = "0.2.0"


def _list_networks(value: Any) -> Iterator[Document]:
    """Yield each stored network in a document, at any depth."""
    if isinstance(value, dict) and isinstance(value.get("network"), dict):
        yield value["network"]
    for child in value.values() if isinstance(value, dict) else value:
        if isinstance(child, dict | list):
            yield from _list_networks(child)


def _migrate_version_3(kind: str, document: Document) -> None:
    for network in _list_networks(document):
        if network.get("kind") == "lqg":  # Its model applied the force of the step's end.
            network["mean_lag_fraction"] = network.get("lag_fraction", 1.0)


# The function at index i upgrades a document of version i + 1, in place.
MIGRATIONS: list[Callable[[str, Document], None]] = [
    _migrate_version_1,
    _migrate_version_2,
    _migrate_version_3,
]
