"""This module adapts the search to the agents that have no `ask` and `tell`."""

import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..agents.registry import AgentKind
from ..evaluation.base import Scores
from ..policies.base import Policy
from ..rollout.scheduling import Job, run_job
from ..utils.isolation import GlobalRandomState
from ..utils.validation import FloatArray
from .checkpoints import GenerationRecord
from .config import SearchConfig
from .counted_envs import EnvFactory
from .loop import Search
from .objective import Objective, SearchEnded, SearchEndedInThread
from .result import Result


class _FunctionSearch(Search):
    """The agent is a function that calls an `Objective`, so its episodes share no lanes."""

    # A function's last call may be any trial point, unlike the last generation of a population.
    _always_keeps_best = True
    _returned_policy: Policy | None = None
    _error: BaseException | None = None
    _has_raised = _has_function_ended = _has_refused_step = False

    def __init__(self, config: SearchConfig, seed: int, workers: int | None = 1) -> None:
        super().__init__(config, seed, workers)
        self._lock = threading.Lock()  # An optimizer may call from several threads.
        limit = self.evaluator.step_limit
        self._env_factory = EnvFactory(
            config.task, seed, limit, self._count_steps, self._step_budget
        )
        # Evaluations and callbacks run inside the function's random state.
        if isinstance(self._agent_context, GlobalRandomState):
            self._make_callback_context = self._agent_context.restore_outer_states
            if self.evaluator.objective and self.evaluator.objective.random_state:
                self.evaluator.objective.random_state = GlobalRandomState(self.seed, is_nested=True)

    def _create_agent(self) -> Any:
        return None

    @property
    def _is_finished(self) -> bool:
        return self._has_refused_step or super()._is_finished

    @property
    def _is_running(self) -> bool:
        is_stopped = self._error or self._is_stopped_by_callback or self._has_function_ended
        return self._accepts_candidates and not (is_stopped or self._has_refused_step)

    def _end_function(self) -> NoReturn:
        self._has_raised = True
        raise SearchEnded if threading.current_thread() is self._thread else SearchEndedInThread

    def _call_exclusively[T](self, method: Callable[..., T | None], *arguments: Any) -> T:
        """Return the result of `method`, or end the agent's function if there is none."""
        with self._lock:
            try:
                if self._is_running and (result := method(*arguments)) is not None:
                    return result
            except BaseException as error:  # An optimizer may mistake it for a bad candidate.
                self._error = error
        self._end_function()

    def _evaluate_for_agent(self, candidates: Any) -> FloatArray | None:
        """Return each candidate's fitness, or None if the search ended before the last one."""
        remaining_count, scores = self.config.max_evaluations - self.evaluations, None
        is_matrix, network = type(candidates) is np.ndarray, self.config.network
        if self._skips_records and network and is_matrix and len(candidates) <= remaining_count:
            weights = network.decode_candidates(candidates)
            scores = self.evaluator.rerun_episodes(network, weights, self._workers)
            if scores and self._count_failures(scores):
                return scores.fitness
        if self.steps >= self._step_budget:
            return None
        stack = self._stack_weights if is_matrix else self._stack_candidates
        job = self._evaluate_candidates(stack(candidates[:remaining_count]), scores=scores)
        record, get_policy = run_job(job, self._workers)
        self._record_generation(record, get_policy)
        return record.fitness if len(record.fitness) == len(candidates) else None

    def _count_failures(self, scores: Scores) -> bool:
        """Count a generation without a record, if it has no improvement and nothing to test."""
        fitness = scores.fitness.tolist()
        if max(fitness) > self.best_fitness or self.evaluator.select_candidates(scores):
            return False
        self._count_generation(len(fitness), sum(scores.batch.step_counts.tolist()))
        return True

    def _submit_policy(self, policy: Policy, should_verify: bool) -> GenerationRecord:
        """A submission costs no steps, so it may follow the last step of the budget."""
        job = self._evaluate_candidates(self._stack_candidates([policy]), should_verify)
        record, get_policy = run_job(job, self._workers)
        self.evaluator.uncounted["test_steps"] += record.steps
        record = record._replace(steps=0, steps_before_solution=0)
        self._record_generation(record, get_policy, is_submission=True)
        return record

    def _count_steps(self, count: int) -> None:
        with self._lock:
            if self._is_running:
                if self.steps + count <= self._step_budget:
                    self.steps += count
                    return
                self._has_refused_step = True
        self._end_function()

    def _run_agent(self, objective: Objective) -> Any:
        return self.config.agent.load_factory()(objective, self.seed, **self.config.agent_settings)

    def _call_function(self, objective: Objective) -> Any:
        self._thread = threading.current_thread()
        try:
            with self._agent_context:
                return self._run_agent(objective)
        except SearchEnded, Exception:
            if not self._has_raised:  # A library may wrap the objective's exception in its own.
                raise
            return None
        finally:
            self._has_function_ended = True

    def run_generations(self) -> Job[Result]:
        yield from self._evaluate_start()  # Later, the function keeps control and yields no batch.
        config, start_generations = self.config, self.generations
        # A record takes longer than a short episode, and most show only in the counts.
        self._skips_records = not (
            self.callbacks
            or self.history
            or self.on_record
            or config.objective.max_simulated_steps
            or self.evaluator.has_changing_episodes
            or self.evaluator.uses_monitor
        )
        evaluate = functools.partial(self._call_exclusively, self._evaluate_for_agent)
        submit = functools.partial(self._call_exclusively, self._submit_policy)
        objective = Objective(config.network, evaluate, submit, self._env_factory)
        returned = self._call_function(objective)
        if self._error is not None:
            raise self._error
        if self._is_finished and not self.generations:
            raise ValueError(
                f"{config.agent.name} spent max_simulated_steps={self._step_budget} before it "
                "submitted a policy; give a larger budget"
            )
        if self.generations == start_generations and not self._should_stop:
            raise ValueError(
                f"{config.agent.name} returned without calling its objective or submitting a policy"
            )
        if isinstance(returned, np.ndarray | list) and np.shape(returned) == (objective.n_weights,):
            self._returned_policy = self._decode_policy(returned)
        if self._is_finished:
            return self.make_result("budget")
        return self.make_result("callback" if self._is_stopped_by_callback else "returned")

    def _select_policy(self) -> Policy:
        """Prefer the returned weights on changing episodes, where the best fitness is noisy."""
        is_noisy = self.evaluator.has_changing_episodes and not self._has_stopped_at_solution
        return (self._returned_policy if is_noisy else None) or super()._select_policy()

    def make_result(self, reason: str) -> Result:
        keywords = self._env_factory.training_keywords
        return dataclasses.replace(super().make_result(reason), training_keywords=keywords)


class _LearnerSearch(_FunctionSearch):
    """The function is the method `train` of an agent, whose constructor validates its settings."""

    def _create_agent(self) -> Any:
        agent = Search._create_agent(self)
        if agent.uses_global_generators:
            self._agent_context = GlobalRandomState(self.seed)
        return agent

    def _run_agent(self, objective: Objective) -> None:
        self.agent.train(objective)


def create_search(config: SearchConfig, seed: int, workers: int | None = 1) -> Search:
    """Return the search for the kind of `config.agent`. This validates the agent's settings."""
    classes = {AgentKind.FUNCTION: _FunctionSearch, AgentKind.LEARNER: _LearnerSearch}
    return classes.get(config.agent.kind, Search)(config, seed, workers)
