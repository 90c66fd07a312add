"""This module upgrades stored documents, with one function per format version."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

type Document = dict[str, Any]

_OTHER_BALANCING_IDS = ("TriplePole-v0", "JointedPole-v0")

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


def _list_setups(kind: str, document: Document) -> list[Document]:
    """Return the configuration of a run, or that of each study."""
    return {"run folder": [document], "study folder": document.get("rows")}.get(kind) or []


def _migrate_version_2(kind: str, document: Document) -> None:
    if kind in ("result", "run"):
        document.get("result", document).update(improvements=None, holdout_success_rate=None)
    setups = _list_setups(kind, document)
    for setup in setups:
        setup["saved_by"] = setup.get("release", "0.2.0")  # The next migration removes this key.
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


def _is_random_balancing(env: Document) -> bool:
    is_balancing = env["id"].startswith("Gomez") or env["id"] in _OTHER_BALANCING_IDS
    values = (y for x in env.values() for y in (x if isinstance(x, list) else [x]))
    has_distribution = any(isinstance(x, dict) and "distribution" in x for x in values)
    names = "start_spread", "observation_noise", "force_noise"
    return is_balancing and (has_distribution or any(np.any(env.get(name)) for name in names))


def _needs_more_substeps(env: Document) -> bool:
    """Return whether version 2 integrates the poles with more than version 1's two substeps."""
    mass, length = np.array(env["pole_mass"], float), np.array(env["half_length"], float)
    min_inertia = env["cart_mass"] + mass.sum() / 4
    gain = 0.75 / length * (env["cart_mass"] + mass.sum()) / min_inertia
    acceleration = gain * (env["gravity"] + env["force_limit"] / min_inertia)
    damping_rate = gain * env["hinge_friction"] / mass / length
    rate = damping_rate + 2 * np.sqrt(acceleration) + np.abs(env["start"][3::2])
    return bool(np.any(rate * 0.02 > 2))


def _has_changed_optimizer(name: str, settings: Document) -> bool:
    """Return whether version 2 changed what the agent does with these settings."""
    if name == "tuned":
        return _has_changed_optimizer(settings["optimizer"], settings["optimizer_settings"] or {})
    if name != "cmaes":
        return name in ("pgpe", "crfmnes", "biteopt", "cosyne")
    is_capped = settings.get("sigma", 0.6) > 2 / 3 * settings.get("bound", 1.0)
    has_start = isinstance(settings.get("initial"), list)
    has_ignored_option = {"bounds", "popsize_factor"} & (settings.get("options") or {}).keys()
    return bool(has_ignored_option or (settings.get("bounded", True) and (is_capped or has_start)))


def _is_changed_by_version_2(setup: Document) -> bool:
    env = setup["env"]
    return (
        _has_changed_optimizer(setup["agent"], setup["settings"])
        or not env["id"].startswith("Gomez")
        or _is_random_balancing(env)
        or _needs_more_substeps(env)
    )


def _is_changed_by_version_4(setup: Document) -> bool:
    """Return whether version 4 corrects the dynamics of a search, or changes its counts."""
    env, settings = setup["env"], setup["settings"]
    is_swing_up = env["id"] in ("JointedSwingUp-v0", "RandomizedSwingUp-v0")
    has_disturbance = env.get("impulses") or env.get("force_noise")
    has_objective = env.get("reward_function") or settings.get("fitness_function")
    # With random episodes or JAX, each candidate that lasted was tested already.
    has_tested_all = _is_random_balancing(env) or "backend" in settings
    has_noisy_fitness = (
        "rollouts" in settings
        and settings.get("protocol") != "fixed"
        and not _is_random_balancing(env)
    )
    return bool(
        env.get("motor_time_constant")
        or (is_swing_up and env.get("step_seconds", 0.02) != 0.02)
        or ("formula_digest" in setup and has_disturbance)
        # These searches tested one candidate in each generation.
        or (has_objective and env["id"] != "RandomizedSwingUp-v0")
        or (env.get("fitness") == "steps" and env.get("min_generalization") and not has_tested_all)
        # Its episodes went on past the time limit.
        or (setup["agent"] == "identify" and settings.get("max_steps", 300) < 300)
        # The weights that a user's function returned were ignored.
        or ("agent_defaults" in setup and _is_random_balancing(env))
        # Without a centre, these returned a candidate of the last generation, however small it was.
        or (has_noisy_fitness and setup["agent"] not in ("cmaes", "pgpe", "crfmnes", "tuned"))
    )


def _convert_digests(setup: Document) -> None:
    """Replace the digests of the user's code, which cannot be recomputed, by a code version."""
    digests = [*setup.pop("code", {}).values(), setup.pop("formula_digest", None)]
    # Code that could not be inspected had an explanation before "#" and a random digest.
    if version := "-".join(x.rpartition("#")[2] for x in digests if x):
        setup["code_version"] = version


def _migrate_version_3(kind: str, document: Document) -> None:
    if kind in ("result", "run"):
        result = document.get("result", document)
        result.update(
            task_metrics={}, steps_to_success=None, holdout_fitness=None, curve_steps=None
        )
        result["training_keywords"] = {} if result["agent"] == "identify" else None
    for generation in document["generations"] if kind == "checkpoint" else ():
        generation.append(None)  # The steps before its solution are unknown.
    # A setup with "release" equals no current one, so its results are never merged with new ones.
    for setup in _list_setups(kind, document):
        release = setup.pop("saved_by", "0.3.0")
        if setup.get("release") == "0.1.0" and not _is_changed_by_version_2(setup):
            del setup["release"]
        if _is_changed_by_version_4(setup):
            setup.setdefault("release", release)
        _convert_digests(setup)
        for name in ("observation_noise", "force_noise", "action_delay", "reward_function"):
            if setup["env"].get("setup") and not setup["env"].get(name):
                setup["env"].pop(name, None)  # Under a setup, these were stored even if unused.
    for network in _list_networks(document):
        if network.get("kind") == "lqg":  # Its model applied the force of the step's end.
            network["mean_lag_fraction"] = network.get("lag_fraction", 1.0)


# The function at index i upgrades a document of version i + 1, in place.
MIGRATIONS: list[Callable[[str, Document], None]] = [
    _migrate_version_1,
    _migrate_version_2,
    _migrate_version_3,
]
