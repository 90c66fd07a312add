"""This module adapts the search to the agents that have no `ask` and `tell`."""

import functools
import threading
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from ..agents.protocols import Trial
from ..agents.registry import AgentKind
from ..envs.single import CartPoleEnv
from ..policies.base import Policy
from ..rollout.scheduling import Job, run_job
from ..utils.isolation import GlobalRandomState
from ..utils.validation import FloatArray
from .config import SearchConfig
from .loop import Search
from .objective import Objective, SearchEnded, SearchEndedInThread
from .result import Result


class _FunctionSearch(Search):
    """The agent is a function that calls an `Objective`, so its episodes share no lanes."""

    # A function's last call may be any trial point, unlike the last generation of a population.
    _always_keeps_best = True
    _returned_policy: Policy | None = None
    _error: BaseException | None = None
    _has_raised = _has_function_ended = False

    def _create_agent(self) -> None:
        """Prepare for evaluations and callbacks that run inside the function's random state."""
        if isinstance(self._agent_context, GlobalRandomState):
            self._make_callback_context = self._agent_context.restore_outer_states
            if self.evaluator.objective and self.evaluator.objective.random_state:
                self.evaluator.objective.random_state = GlobalRandomState(self.seed, is_nested=True)

    def _evaluate_rows(self, weights: FloatArray) -> FloatArray:
        """Return the fitness of each row, or raise if the search ended before the last row."""
        if not (self._error or self._should_stop or self._has_function_ended):
            try:
                rows = weights[: self.config.max_evaluations - self.evaluations]
                record, get_policy = run_job(self._evaluate_candidates(rows), self._workers)
                self._record_generation(record, get_policy)
                if len(rows) == len(weights):
                    return record.fitness
            except BaseException as error:  # The optimizer must not mistake it for a bad candidate.
                self._error = error
        self._has_raised = True
        raise SearchEnded if threading.current_thread() is self._thread else SearchEndedInThread

    def _call_function(self, objective: Objective) -> Any:
        config, self._thread = self.config, threading.current_thread()
        try:
            with self._agent_context:
                return config.agent.load_factory()(objective, self.seed, **config.agent_settings)
        except SearchEnded, Exception:
            if not self._has_raised:  # A library may wrap the objective's exception in its own.
                raise
            return None
        finally:
            self._has_function_ended = True

    def run_generations(self) -> Job[Result]:
        yield from self._evaluate_start()  # Later, the function keeps control and yields no batch.
        config, start_generations = self.config, self.generations
        assert config.network
        returned = self._call_function(objective := Objective(config.network, self._evaluate_rows))
        if self._error is not None:
            raise self._error
        if self.generations == start_generations and not self._should_stop:
            raise ValueError(f"{config.agent.name} returned without calling its objective")
        if isinstance(returned, np.ndarray | list) and np.shape(returned) == (objective.n_weights,):
            self._returned_policy = self._decode_policy(returned)
        if self._is_finished:
            return self.make_result("budget")
        return self.make_result("callback" if self._is_stopped_by_callback else "returned")

    def _select_policy(self) -> Policy:
        """Prefer the returned weights on changing episodes, where the best fitness is noisy."""
        is_noisy = self.evaluator.has_changing_episodes and not self._has_stopped_at_solution
        return (self._returned_policy if is_noisy else None) or super()._select_policy()


class _ModelSearch(Search):
    """The agent runs episodes of its own. The fitness of its policies is only recorded."""

    @functools.cached_property
    def _trials(self) -> Iterator[Trial]:
        env, limit = CartPoleEnv(self.config.task), self.config.objective.max_steps
        return self.agent.run_trials(gym.wrappers.TimeLimit(env, limit) if limit else env)

    def _run_generation(self) -> Job[None]:
        # The agent does not see the fitness, so the fitness must not select the result either.
        self.evaluator.is_fitness_comparable = False
        policy, steps, should_verify = next(self._trials)
        record, get_policy = yield from self._evaluate_candidates([policy], should_verify)
        self.evaluator.uncounted["test_steps"] += record.steps
        self._record_generation(record._replace(steps=steps), get_policy)


def create_search(config: SearchConfig, seed: int, workers: int | None = 1) -> Search:
    """Return the search for the kind of `config.agent`. This validates the agent's settings."""
    classes = {AgentKind.FUNCTION: _FunctionSearch, AgentKind.MODEL: _ModelSearch}
    return classes.get(config.agent.kind, Search)(config, seed, workers)
