"""The search loop: ask, evaluate and tell, until success or the end of the budget."""

import contextlib
import math
import zlib
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from ..agents.protocols import (
    Exhausted,
    ModelLearner,
    Optimizer,
    SupportsCentre,
    SupportsFinish,
    SupportsNomination,
    SupportsReporters,
    TopologyOptimizer,
    get_restart_count,
)
from ..agents.registry import AgentKind
from ..envs.single import CartPoleEnv
from ..evaluation.base import GetPolicy
from ..evaluation.registry import create_evaluator
from ..policies.base import Network, Policy
from ..policies.graph import stack_policies
from ..rollout.scheduling import Job, run_job
from ..utils.isolation import GlobalRandomState
from ..utils.validation import FloatArray, validate_array
from .checkpoints import Outcome
from .config import OBJECTIVE_DEFAULTS, Setup
from .objective import Objective, SearchEnded
from .result import Generation, Result
from .user_code import identify_user_code
from .versions import get_versions

type Callback = Callable[[Generation], bool | None]
_MONITOR_POINTS = 40


class Search:
    def __init__(self, setup: Setup, seed: int, workers: int = 1) -> None:
        setup.task.validate_solvable()
        self.setup, self.seed, self._workers = setup, seed, workers
        self.callbacks: list[Callback] = []
        # The outcomes of an earlier run. They replace simulations while the candidates match.
        self.history: list[Outcome] = []
        # Gets the index and the outcome of each generation that is not in `history`.
        self.on_outcome: Callable[[int, Outcome], None] | None = None
        self._is_stopped_by_callback = False
        self.on_progress: Callable[[int], None] = lambda evaluations: None
        objective = OBJECTIVE_DEFAULTS | setup.objective_settings
        self._step_limit = objective["max_steps"] or setup.task.max_steps
        self._stops_on_success = objective["stop_on_success"]
        self.evaluator = create_evaluator(
            setup.task,
            seed,
            objective["fitness_function"],
            objective["backend"],
            **setup.evaluator_settings,
        )
        # A user's optimizer may draw from the global generators, while other searches interleave.
        generator_users = setup.user_code.global_generator_users
        self._is_function = is_function = setup.agent.kind is AgentKind.FUNCTION
        state = GlobalRandomState(seed) if generator_users - {"fitness_function"} else None
        self._agent_context: Any = state or contextlib.nullcontext()
        # A function's evaluations and callbacks run inside its block.
        is_nested = bool(state and is_function)
        self._make_callback_context: Any = (
            state.restore_outer_states if state and is_nested else contextlib.nullcontext
        )
        if self.evaluator.objective and "fitness_function" in generator_users:
            self.evaluator.objective.random_state = GlobalRandomState(seed, is_nested=is_nested)
        self._returned_policy: Policy | None = None
        self.agent: Any = None
        if not is_function:
            with self._agent_context:
                self.agent = setup.create_agent(seed)
        if setup.agent.is_built_in and isinstance(self.agent, SupportsNomination):
            self.evaluator.nominate_candidate = self.agent.nominate_candidate
        self.evaluations = self.generations = self.steps = 0
        self.evaluations_to_success: int | None = None
        self.best_fitness = -math.inf
        self.best_policy: Policy | None = None
        self.curve: list[list[float]] = []
        self.improvements: list[list[float]] = []
        self._next_monitor_evaluation = 0.0

    def is_fitness_unchanged(self) -> bool:
        """Return whether the `fitness_function` has kept no state since the search was requested.

        Only then can a checkpoint replace its calls, which would also have advanced that state.
        """
        function = self.setup.objective_settings.get("fitness_function")
        subjects = {"fitness_function": function} if function else {}
        return identify_user_code(subjects).digests.items() <= self.setup.user_code.digests.items()

    @property
    def _has_stopped_at_solution(self) -> bool:
        return self._stops_on_success and self.evaluations_to_success is not None

    @property
    def _is_finished(self) -> bool:
        return self._has_stopped_at_solution or self.evaluations >= self.setup.max_evaluations

    def run_generations(self) -> Job[Result]:
        if self._is_function:
            return self._run_function()
        is_model_learner = self.setup.agent.kind is AgentKind.MODEL
        run_generation = self._run_trial if is_model_learner else self._run_generation
        reason = "budget"
        try:
            while not self._is_finished:
                if self._is_stopped_by_callback:
                    return self.make_result("callback")
                yield from run_generation(self.agent)
        except Exhausted as exhausted:
            if self.best_policy is None:
                raise
            reason = str(exhausted)
        return self.make_result(reason)

    def _run_function(self) -> Result:
        """The function keeps control between evaluations, so its episodes share no lanes."""
        setup, errors = self.setup, list[BaseException]()
        assert setup.network

        def evaluate_rows(weights: FloatArray) -> FloatArray:
            if errors or self._is_finished or self._is_stopped_by_callback:
                raise SearchEnded
            try:
                job = self._evaluate_candidates(weights[: setup.max_evaluations - self.evaluations])
                outcome, get_policy = run_job(job, self._workers)
                self._record_generation(outcome, outcome.steps, get_policy)
            except BaseException as error:  # The optimizer must not mistake it for a bad candidate.
                errors.append(error)
            if errors or self._is_finished or self._is_stopped_by_callback:
                raise SearchEnded
            return outcome.fitness

        objective, returned = Objective(setup.network, evaluate_rows), None
        with contextlib.suppress(SearchEnded), self._agent_context:
            returned = setup.agent.load_factory()(objective, self.seed, **setup.agent_settings)
        for error in errors:
            raise error
        if not self.generations:
            raise ValueError(f"{setup.agent.name} returned without calling its objective")
        if isinstance(returned, np.ndarray | list) and np.shape(returned) == (objective.n_weights,):
            self._returned_policy = Policy(setup.network, returned)
        if self._is_finished:
            return self.make_result("budget")
        return self.make_result("callback" if self._is_stopped_by_callback else "returned")

    def _stack_candidates(self, candidates: Any) -> tuple[Network, FloatArray, GetPolicy]:
        if not len(candidates):
            raise ValueError(f"{self.setup.agent.name}'s ask() returned no candidates")
        network = self.setup.network
        if network is None or isinstance(candidates[0], Policy):
            network, weights = stack_policies(candidates)
            network.validate_for_task(self.setup.task)
            return network, weights, lambda row: self._attach_task(candidates[row])
        weights = validate_array("the weights from ask()", candidates, None, network.n_weights)
        return network, weights, lambda row: Policy(network, weights[row], self.setup.task)

    def _simulate_candidates(
        self, stacked: tuple[Network, FloatArray, GetPolicy], checksum: int, should_test: bool
    ) -> Job[Outcome]:
        (network, weights, get_policy), evaluator = stacked, self.evaluator
        # The generation's own counts are kept apart, so that a replay can add them.
        totals, evaluator.uncounted, index = evaluator.uncounted, Counter(), None
        try:
            env_states = evaluator.get_training_states(self.generations)
            # The fitness function's draws depend on no earlier generation, which may be replayed.
            if evaluator.objective:
                evaluator.objective.random_seed = zlib.crc32(
                    f"{self.seed} {self.generations}".encode()
                )
            job = evaluator.score_candidates(network, weights, env_states, self._step_limit)
            scores = yield from job
            if should_test and not self.evaluations_to_success:
                index = yield from evaluator.find_solution_index(scores, get_policy)
        finally:
            counts, evaluator.uncounted = dict(evaluator.uncounted), totals
        rate = None if index is None else evaluator.last_success_rate
        return Outcome(
            scores.fitness, checksum, int(scores.batch.step_counts.sum()), index, counts, rate
        )

    def _evaluate_candidates(
        self, candidates: Any, should_test: bool = True
    ) -> Job[tuple[Outcome, GetPolicy]]:
        _, weights, get_policy = stacked = self._stack_candidates(candidates)
        index, history = self.generations, self.history
        checksum = zlib.crc32(weights) if history or self.on_outcome else 0
        if index < len(history) and history[index].checksum != checksum:
            del history[index:]
        if index < len(history):
            outcome = history[index]
        else:
            outcome = yield from self._simulate_candidates(stacked, checksum, should_test)
            if self.on_outcome:
                self.on_outcome(index, outcome)
        if outcome.uncounted:
            self.evaluator.uncounted.update(outcome.uncounted)
        if outcome.solution_index is not None:
            self.evaluator.last_success_rate = outcome.success_rate
        return outcome, get_policy

    def _run_generation(self, optimizer: Optimizer | TopologyOptimizer) -> Job[None]:
        # The last generation is truncated to the budget, and is not passed to `tell`.
        with self._agent_context:
            candidates = optimizer.ask()[: self.setup.max_evaluations - self.evaluations]
        outcome, get_policy = yield from self._evaluate_candidates(candidates)
        self._record_generation(outcome, outcome.steps, get_policy)
        if not (self._is_finished or self._is_stopped_by_callback):
            with self._agent_context:
                optimizer.tell(outcome.fitness.copy())  # An optimizer may change its argument.
        elif self.setup.agent.is_built_in and isinstance(optimizer, SupportsFinish):
            optimizer.finish(outcome.fitness, self._has_stopped_at_solution)

    def _run_trial(self, learner: ModelLearner) -> Job[None]:
        """The learner runs an episode of its own. Its policy's fitness is only recorded."""
        if not self.generations:
            self._trials = learner.run_trials(CartPoleEnv(self.setup.task))
            # The learner does not see that fitness, so it must not select the result either.
            self.evaluator.is_fitness_comparable = False
        trial = next(self._trials)
        outcome, get_policy = yield from self._evaluate_candidates(
            [trial.policy], trial.is_promising
        )
        self.evaluator.uncounted["test_steps"] += outcome.steps
        self._record_generation(outcome, trial.steps, get_policy)

    def _record_generation(self, outcome: Outcome, steps: int, get_policy: GetPolicy) -> None:
        fitness, solution_index = outcome.fitness, outcome.solution_index
        is_solved = solution_index is not None
        row = int(fitness.argmax()) if solution_index is None else solution_index
        if is_solved:
            self.evaluations_to_success = self.evaluations + row + 1
        self._record_improvements(fitness)
        self.evaluations += len(fitness)
        self.generations += 1
        self.steps += steps
        best = float(fitness[row])
        is_final = is_solved and (self._stops_on_success or not self.evaluator.objective)
        # A function's last call may be any trial point, unlike the last generation of a population.
        keeps_best = self.evaluator.is_fitness_comparable or self._is_function
        if best > self.best_fitness or is_final or not keeps_best:
            self.best_fitness, self.best_policy = best, get_policy(row)
        if self.evaluator.uses_monitor:
            self._update_monitor()
        elif not self.curve or best > self.curve[-1][1]:
            self.curve.append([self.evaluations, best])
        self.on_progress(self.evaluations)
        if self.callbacks:
            mean, policy = float(fitness.sum() / len(fitness)), get_policy(row)
            generation = Generation(self.generations, self.evaluations, best, mean, policy)
            for callback in self.callbacks:
                with self._make_callback_context():
                    returned = callback(generation)
                self._is_stopped_by_callback |= returned is True or returned is np.True_

    def _record_improvements(self, fitness: FloatArray) -> None:
        best = self.improvements[-1][1] if self.improvements else -math.inf
        for index in (fitness > best).nonzero()[0].tolist():
            if fitness[index] > best:
                best = float(fitness[index])
                self.improvements.append([self.evaluations + index + 1, best])

    def _update_monitor(self) -> None:
        budget = self.setup.max_evaluations
        if self.evaluations >= min(self._next_monitor_evaluation, budget):
            self._next_monitor_evaluation = self.evaluations + budget / _MONITOR_POINTS
            score = self.evaluator.compute_monitor_score(self._select_policy())
            self.curve.append([self.evaluations, score])

    def _select_policy(self) -> Policy:
        """On changing episodes the best training fitness is noisy, and the centre is not."""
        prefers_centre = not (self.evaluator.is_fitness_comparable or self._has_stopped_at_solution)
        if prefers_centre and self._returned_policy:
            return self._returned_policy
        if prefers_centre and self.setup.network and isinstance(self.agent, SupportsCentre):
            with self._agent_context:
                return Policy(self.setup.network, self.agent.centre())
        assert self.best_policy is not None
        return self.best_policy

    def _attach_task(self, policy: Policy) -> Policy:
        return Policy(policy.network, policy.weights, self.setup.task)

    def make_result(self, reason: str) -> Result:
        policy, evaluator = self._attach_task(self._select_policy()), self.evaluator
        solved, success_rate = True, evaluator.last_success_rate
        if not self._has_stopped_at_solution:
            # The policy may pass without having been tested, and `verify` must agree.
            verification = evaluator.verify_policy(policy, evaluator.get_initial_states())
            solved = verification.solved
            success_rate = verification.get_metrics().get("success_rate")
        validation = evaluator.run_validation(policy)
        metrics = None if validation is None else validation.get_metrics()
        has_reporters = self.setup.agent.is_built_in and isinstance(self.agent, SupportsReporters)
        return Result(
            env_id=self.setup.task.id,
            agent=self.setup.agent.name,
            seed=self.seed,
            solved=solved,
            reason="solved" if self._has_stopped_at_solution else reason,
            evaluations=self.evaluations,
            evaluations_to_success=self.evaluations_to_success,
            generations=self.generations,
            restarts=get_restart_count(self.agent),
            steps=self.steps,
            fitness=self.best_fitness,
            policy=policy,
            uncounted=dict(evaluator.uncounted),
            validation=metrics and {k: x for k, x in metrics.items() if k != "success_interval"},
            curve=self.curve,
            improvements=self.improvements,
            success_rate=success_rate,
            versions=get_versions(),
            reporters=self.agent.reporters if has_reporters else (),
        )
