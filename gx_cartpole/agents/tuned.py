"""The agent `tuned` runs another optimizer with the best settings found for each task."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from ..policies.architecture import Architecture
from ..policies.mlp import Mlp
from ..utils.validation import (
    FloatArray,
    validate_array,
    validate_choice,
    validate_integer,
    validate_keywords,
    validate_mapping,
)
from .protocols import AgentHooks, has_centre
from .registry import AGENTS, AgentKind, AgentSpec

_DEFAULT_OPTIMIZER = "cmaes"


class _FreeWeights(NamedTuple):
    """The optimizer of a mirrored network gets this in place of that network."""

    n_inputs: int
    n_weights: int


def _resolve_optimizer(optimizer: str | AgentSpec) -> AgentSpec:
    if isinstance(optimizer, AgentSpec):
        return optimizer
    return AGENTS[validate_choice("optimizer", optimizer, AGENTS)]


def _can_mirror(network: Any) -> TypeGuard[Mlp]:
    return isinstance(network, Mlp) and len(network.sizes) == 3 and not network.sizes[1] % 2


def compute_mirror_map(network: Architecture, parity: Any) -> tuple[np.ndarray, FloatArray]:
    """Return, for each weight, the index of the free weight that it copies and its factor.

    `parity` is each input's sign in the mirror image. Hidden units come in pairs, so that the
    mirrored observation gives the opposite action.
    """
    if not _can_mirror(network):
        raise ValueError("mirror needs an Mlp with one hidden layer of an even size")
    signs = validate_array("mirror", parity, network.n_inputs)
    if np.any(np.abs(signs) != 1):
        raise ValueError(f"mirror must hold 1 or -1 for each input, not {signs.tolist()}")
    pair_count, unit_signs = network.sizes[1] // 2, np.append(signs, [1.0] * network.bias)
    weight_indices = np.arange(pair_count * (len(unit_signs) + 1))
    hidden_indices, output_indices = np.split(weight_indices, [pair_count * len(unit_signs)])
    sources = [hidden_indices, hidden_indices, output_indices, output_indices]
    factors = [
        np.ones(len(hidden_indices)),
        np.tile(unit_signs, pair_count),
        np.ones(pair_count),
        -np.ones(pair_count),
    ]
    if network.bias:
        sources, factors = [*sources, np.zeros(1, int)], [*factors, np.zeros(1)]
    if network.skip:
        is_odd = signs < 0
        sources = [*sources, output_indices[-1] + np.cumsum(is_odd)]
        factors = [*factors, is_odd * 1.0]
    return np.concatenate(sources), np.concatenate(factors)


class Tuned(AgentHooks):
    """The agent wraps another optimizer, and can restrict it to mirror-symmetric networks.

    With several `starts`, each gets `heat` generations, and the best gets the remaining budget.
    """

    def __init__(
        self,
        network: Architecture,
        seed: int,
        *,
        optimizer: str | AgentSpec = _DEFAULT_OPTIMIZER,
        optimizer_settings: dict[str, Any] | None = None,
        mirror: Any = None,
        starts: int = 1,
        heat: int = 100,
    ) -> None:
        self._sources, self._factors = np.arange(network.n_weights), np.ones(network.n_weights)
        searched: Architecture | _FreeWeights = network
        if mirror is not None:
            self._sources, self._factors = compute_mirror_map(network, mirror)
            searched = _FreeWeights(network.n_inputs, int(self._sources.max()) + 1)
        spec = _resolve_optimizer(optimizer)
        factory = spec.load_factory()
        if not (has_centre(factory) and spec.kind is AgentKind.WEIGHTS):
            raise ValueError(
                f"optimizer must search weights and have a centre; {spec.name} does not"
            )
        settings = validate_mapping("optimizer_settings", optimizer_settings or {})
        spec.load_hooks().validate_given_settings(settings)
        validate_keywords(f"{spec.name} setting", settings, spec.read_settings().defaults)
        if network.has_start:
            settings = {**spec.load_hooks().get_offset_defaults(settings), **settings}
        defaults = spec.read_settings().defaults
        for name, cause in (
            spec.load_hooks().list_unused_settings({**defaults, **settings}, False).items()
        ):
            if settings.get(name, defaults[name]) != defaults[name]:
                raise ValueError(f"{name} has no effect {cause}; omit it from optimizer_settings")
        self._trial_generations = validate_integer("heat", heat, 1, 10**9)
        start_count = validate_integer("starts", starts, 1, 99)
        seeds = np.random.SeedSequence(seed).generate_state(start_count)
        self._candidate_runs = [
            factory(searched, x, **settings) for x in [seed, *seeds[1:].tolist()]
        ]
        self._optimizer = self._best_run = self._candidate_runs[0]
        self._trial_fitness: list[float] = []
        self._best_run_fitness: float = -np.inf

    @staticmethod
    def resolve_settings(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Keep each tuned value that applies to the given optimizer and network."""
        kept, tuned_optimizer = dict(defaults), defaults.get("optimizer", _DEFAULT_OPTIMIZER)
        network = given.get("network", defaults["network"])
        if not _can_mirror(network):
            kept.pop("mirror", None)
        # A worker process lacks the user's registrations, so it gets the optimizer itself.
        optimizer = _resolve_optimizer(given.get("optimizer", tuned_optimizer))
        if optimizer.name != tuned_optimizer:
            kept.pop("optimizer_settings", None)
        elif network != defaults["network"] and "options" in kept.get("optimizer_settings", ()):
            # CMA_stds has a value for each weight of the tuned network.
            options = kept["optimizer_settings"]["options"].items()
            options = {name: value for name, value in options if name != "CMA_stds"}
            kept["optimizer_settings"] = {**kept["optimizer_settings"], "options": options}
        return {**kept, **given, "optimizer": optimizer}

    @staticmethod
    def serialize_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
        return {**settings, "optimizer": settings["optimizer"].name}

    @staticmethod
    def list_unused_settings(settings: Mapping[str, Any], has_one_test: bool) -> dict[str, str]:
        return {"heat": "with starts=1"} if settings["starts"] == 1 else {}

    @staticmethod
    def list_user_code(settings: Mapping[str, Any]) -> dict[str, Any]:
        spec = settings["optimizer"]
        return {} if spec.is_built_in else {"optimizer": spec.factory}

    def _expand_weights(self, free_weights: FloatArray) -> FloatArray:
        return np.asarray(free_weights)[..., self._sources] * self._factors

    def ask(self) -> FloatArray:
        return self._expand_weights(self._optimizer.ask())

    def tell(self, fitness: FloatArray) -> None:
        self._optimizer.tell(fitness)
        if len(self._candidate_runs) > 1:
            self._select_best_run(float(fitness.mean()))

    def _select_best_run(self, mean_fitness: float) -> None:
        self._trial_fitness.append(mean_fitness)
        run_index, generation_in_run = divmod(len(self._trial_fitness), self._trial_generations)
        if generation_in_run:
            return
        recent_fitness = float(np.mean(self._trial_fitness[-self._trial_generations // 4 :]))
        if recent_fitness > self._best_run_fitness:
            self._best_run, self._best_run_fitness = self._optimizer, recent_fitness
        if run_index == len(self._candidate_runs):
            self._candidate_runs, run_index = [self._best_run], 0
        self._optimizer = self._candidate_runs[run_index]

    def centre(self) -> FloatArray:
        """Return the centre of the best run, since the budget may end early in a new one."""
        return self._expand_weights(self._best_run.centre())

    @property
    def restarts(self) -> int:
        return getattr(self._optimizer, "restarts", 0)
