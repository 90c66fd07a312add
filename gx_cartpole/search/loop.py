"""A search asks, evaluates and tells until it succeeds or has spent its budget."""

import contextlib
import math
import zlib
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from ..agents.protocols import AgentHooks, Exhausted, has_centre
from ..evaluation.base import GetPolicy, Scores
from ..evaluation.registry import create_evaluator
from ..policies.architecture import Architecture
from ..policies.base import Policy
from ..policies.stacking import stack_policies
from ..rollout.scheduling import Job
from ..utils.isolation import GlobalRandomState
from ..utils.validation import FloatArray, validate_array
from .checkpoints import GenerationRecord
from .config import SearchConfig
from .result import Generation, Result
from .versions import get_versions

type StackedCandidates = tuple[Architecture, FloatArray, GetPolicy]
type Callback = Callable[[Generation], bool | None]
_MONITOR_POINTS = 40
_FUNCTION_AGENT_NOTE = (
    "The agent was called with a network, to make an optimizer with ask and tell. If it is a "
    "function that calls an objective, name its first parameter objective."
)


class Search:
    """A search runs an optimizer with `ask` and `tell`. Subclasses run the other kinds of agent."""

    # Whether the best policy is kept even where the fitness of generations is not comparable.
    _always_keeps_best = False
    # Whether the agent has submitted a policy, which the fitness of another must not replace.
    _has_submission = False

    def __init__(self, config: SearchConfig, seed: int, workers: int | None = 1) -> None:
        self.config, self.seed, self._workers = config, seed, workers
        self.callbacks: list[Callback] = []
        # The records of an earlier run. They replace simulations while the candidates match.
        self.history: list[GenerationRecord] = []
        # A function that gets the index and the record of each generation outside `history`.
        self.on_record: Callable[[int, GenerationRecord], None] | None = None
        self._is_stopped_by_callback = False
        self.on_progress: Callable[[int], None] = lambda evaluations: None
        self.evaluator = create_evaluator(
            config.task,
            seed,
            config.objective.fitness_function,
            config.objective.backend,
            **config.evaluator_settings,
        )
        self.evaluator.workers = workers
        self.evaluator.step_limit = config.objective.max_steps or config.task.max_steps
        if not self.evaluator.objective:
            self.evaluator.validate_solvable(config.task)
        # A user's optimizer may draw from the global generators, while other searches interleave.
        state = (
            GlobalRandomState(seed) if config.untraced_code.keys() - {"fitness_function"} else None
        )
        self._agent_context: Any = state or contextlib.nullcontext()
        self._make_callback_context: Any = contextlib.nullcontext
        if self.evaluator.objective and config.objective.fitness_function:
            self.evaluator.objective.random_state = GlobalRandomState(seed)
        self.agent = self._create_agent()
        self._hooks = self.agent if isinstance(self.agent, AgentHooks) else AgentHooks()
        self._always_keeps_best |= self._hooks.has_independent_candidates
        self.evaluator.nominate_candidate = self._hooks.nominate_candidate
        self.evaluations = self.generations = self.steps = 0
        self.evaluations_to_success: int | None = None
        self.steps_to_success: int | None = None
        self._step_budget = config.objective.max_simulated_steps or math.inf
        self.best_fitness = -math.inf
        self.best_policy: Policy | None = None
        self.curve: list[list[float]] = []
        self.curve_steps: list[int] = []
        self.improvements: list[list[float]] = []
        self._next_monitor_evaluation = 0.0

    def _create_agent(self) -> Any:
        config = self.config
        network_or_size = config.task.observation_size if config.network is None else config.network
        try:
            with self._agent_context:
                factory = config.agent.load_factory()
                return factory(network_or_size, self.seed, **config.agent_settings)
        except TypeError as error:
            if "agent" in config.untraced_code:
                error.add_note(_FUNCTION_AGENT_NOTE)
            raise

    @property
    def _has_stopped_at_solution(self) -> bool:
        return self.config.objective.stop_on_success and self.evaluations_to_success is not None

    @property
    def _accepts_candidates(self) -> bool:
        return not self._has_stopped_at_solution and self.evaluations < self.config.max_evaluations

    @property
    def _is_finished(self) -> bool:
        return not self._accepts_candidates or self.steps >= self._step_budget

    @property
    def _should_stop(self) -> bool:
        return self._is_stopped_by_callback or self._is_finished

    def run_generations(self) -> Job[Result]:
        try:
            yield from self._evaluate_start()
            while not self._should_stop:
                yield from self._run_generation()
        except Exhausted as exhausted:
            if self.best_policy is None:
                raise
            return self.make_result(str(exhausted))
        return self.make_result("budget" if self._is_finished else "callback")

    def _evaluate_start(self) -> Job[None]:
        """Let a controller's own weights compete, as a generation that the agent does not see."""
        if (network := self.config.network) and network.has_start:
            stacked = self._stack_weights(np.zeros((1, network.n_weights)))
            self._record_generation(*(yield from self._evaluate_candidates(stacked)))

    def _stack_candidates(self, candidates: Any) -> StackedCandidates:
        if not len(candidates):
            raise ValueError(f"{self.config.agent.name}'s ask() returned no candidates")
        network = self.config.network
        if network is None or isinstance(candidates[0], Policy):
            if not (stacked := stack_policies(candidates, self.config.task)):
                raise ValueError(
                    "the policies of a generation must share a network, or be all controllers or "
                    "all graphs of one type"
                )
            return *stacked, lambda row: self._attach_task(candidates[row])
        weights = validate_array("the weights from ask()", candidates, None, network.n_weights)
        return self._stack_weights(weights)

    def _stack_weights(self, candidates: FloatArray) -> StackedCandidates:
        network: Any = self.config.network
        weights = network.decode_candidates(candidates)
        return network, weights, lambda row: network.policy(weights[row], self.config.task)

    def _truncate_to_step_budget(self, scores: Scores) -> Scores:
        """Keep the candidates whose episodes would begin within the budget, if run in order."""
        steps = scores.batch.step_counts.reshape(len(scores.fitness), -1)
        count = 1 + int(np.sum(self.steps + steps[:-1].sum(1).cumsum() < self._step_budget))
        rows = slice(count * steps.shape[1])
        return Scores(scores.fitness[:count], scores.batch.select_rows(rows))

    def _test_candidates(
        self, record: GenerationRecord, scores: Scores, indices: list[int], get_policy: GetPolicy
    ) -> Job[GenerationRecord]:
        """Return `record` with the first solution among `indices`, and the cost of the tests."""
        evaluator = self.evaluator
        # The generation's own counts are kept apart, so that a replay can add them.
        totals, evaluator.uncounted = evaluator.uncounted, Counter()
        try:
            for index in indices:
                if (yield from evaluator.test_policy(get_policy(index))):
                    steps = scores.batch.step_counts.reshape(len(scores.fitness), -1)
                    record = record._replace(
                        solution_index=index,
                        success_rate=evaluator.last_success_rate,
                        steps_before_solution=int(steps[:index].sum()),
                    )
                    break
            return record._replace(uncounted=dict(evaluator.uncounted))
        finally:
            evaluator.uncounted = totals

    def _simulate_candidates(
        self, stacked: StackedCandidates, checksum: int, should_verify: bool, scores: Scores | None
    ) -> Job[GenerationRecord]:
        (network, weights, get_policy), evaluator = stacked, self.evaluator
        # The fitness function's draws depend on the seed and the generation only.
        if evaluator.objective:
            evaluator.objective.random_seed = zlib.crc32(f"{self.seed} {self.generations}".encode())
        env_states, limit = evaluator.get_training_states(self.generations), evaluator.step_limit
        if not scores:
            scores = yield from evaluator.score_candidates(network, weights, env_states, limit)
        if self._step_budget < math.inf:
            scores = self._truncate_to_step_budget(scores)
        steps = sum(scores.batch.step_counts.tolist())
        record = GenerationRecord(scores.fitness, checksum, steps, None, {}, None, None)
        should_verify &= not self.evaluations_to_success
        if should_verify and (indices := evaluator.select_candidates(scores)):
            return (yield from self._test_candidates(record, scores, indices, get_policy))
        return record

    def _evaluate_candidates(
        self, stacked: StackedCandidates, should_verify: bool = True, scores: Scores | None = None
    ) -> Job[tuple[GenerationRecord, GetPolicy]]:
        """`scores` are those of the candidates, if their episodes have already run."""
        (_, weights, get_policy), evaluator = stacked, self.evaluator
        index, history = self.generations, self.history
        checksum = zlib.crc32(weights) if history or self.on_record else 0
        if index < len(history) and history[index].checksum == checksum:
            record = history[index]
        else:
            del history[index:]
            record = yield from self._simulate_candidates(stacked, checksum, should_verify, scores)
            if self.on_record:
                self.on_record(index, record)
        if record.uncounted:
            evaluator.uncounted.update(record.uncounted)
        if record.solution_index is not None:
            evaluator.last_success_rate = record.success_rate
        return record, get_policy

    def _run_generation(self) -> Job[None]:
        # The last generation is truncated to the budget, and is not passed to `tell`.
        with self._agent_context:
            candidates = self.agent.ask()
        selected = candidates[: self.config.max_evaluations - self.evaluations]
        record, get_policy = yield from self._evaluate_candidates(self._stack_candidates(selected))
        is_truncated = len(record.fitness) < len(candidates) and not has_centre(self.agent)
        self._record_generation(record, get_policy, is_truncated=is_truncated)
        if self._should_stop:
            self._hooks.finish(record.fitness, self._has_stopped_at_solution)
        else:
            with self._agent_context:
                self.agent.tell(record.fitness.copy())  # An optimizer may change its argument.

    def _record_generation(
        self,
        record: GenerationRecord,
        get_policy: GetPolicy,
        is_submission: bool = False,
        is_truncated: bool = False,
    ) -> None:
        """With `is_truncated`, the few candidates cannot replace a better earlier one."""
        # On a few entries, a list's functions are faster than NumPy's.
        fitness, solution_index = record.fitness.tolist(), record.solution_index
        is_solved, best = solution_index is not None, max(fitness)
        if not self.improvements or best > self.improvements[-1][1]:
            self._record_improvements(fitness)
        row = fitness.index(best) if solution_index is None else solution_index
        if is_solved:
            self.evaluations_to_success = self.evaluations + row + 1
            if record.steps_before_solution is not None:
                self.steps_to_success = max(self.steps + record.steps_before_solution, 1)
        self._count_generation(len(fitness), record.steps)
        best = fitness[row]
        is_final = is_solved and (self._has_stopped_at_solution or not self.evaluator.objective)
        keeps_best = self.evaluator.is_fitness_comparable or self._always_keeps_best or is_truncated
        self._has_submission |= is_submission
        is_better = not self._has_submission and (best > self.best_fitness or not keeps_best)
        if is_better or is_final or is_submission:
            self.best_fitness, self.best_policy = best, get_policy(row)
        if self.evaluator.uses_monitor:
            self._update_monitor()
        elif not self.curve or best > self.curve[-1][1]:
            self.curve.append([self.evaluations, best])
            self.curve_steps.append(self.steps)
        if self.callbacks:
            mean, policy = float(record.fitness.sum() / len(fitness)), get_policy(row)
            generation = Generation(self.generations, self.evaluations, best, mean, policy)
            for callback in self.callbacks:
                with self._make_callback_context():
                    returned = callback(generation)
                self._is_stopped_by_callback |= returned is True or returned is np.True_

    def _count_generation(self, evaluation_count: int, step_count: int) -> None:
        self.evaluations += evaluation_count
        self.generations += 1
        self.steps += step_count
        self.on_progress(self.evaluations)

    def _record_improvements(self, fitness: list[float]) -> None:
        best = self.improvements[-1][1] if self.improvements else -math.inf
        for evaluation, value in enumerate(fitness, self.evaluations + 1):
            if value > best:
                self.improvements.append([evaluation, best := value])

    def _update_monitor(self) -> None:
        budget = self.config.max_evaluations
        spent = max(self.evaluations, budget * self.steps / self._step_budget)  # of either budget
        if spent >= min(self._next_monitor_evaluation, budget):
            self._next_monitor_evaluation = spent + budget / _MONITOR_POINTS
            score = self.evaluator.compute_monitor_score(self._select_policy())
            self.curve.append([self.evaluations, score])
            self.curve_steps.append(self.steps)

    def _estimate_best_policy(self) -> Policy | None:
        """Return the agent's own estimate, if it has one."""
        if not (self.config.network and has_centre(self.agent)):
            return None
        with self._agent_context:
            return self._decode_policy(self.agent.centre())

    def _select_policy(self) -> Policy:
        """Prefer the agent's estimate on changing episodes, where the best fitness is noisy."""
        is_noisy = not (self.evaluator.is_fitness_comparable or self._has_stopped_at_solution)
        policy = (self._estimate_best_policy() if is_noisy else None) or self.best_policy
        assert policy is not None
        return policy

    def _attach_task(self, policy: Policy) -> Policy:
        return policy.network.policy(policy.weights, self.config.task)

    def _decode_policy(self, candidate: Any) -> Policy:
        network = self.config.network
        assert network
        return network.policy(network.decode_candidates(candidate))

    def make_result(self, reason: str) -> Result:
        policy, evaluator = self._attach_task(self._select_policy()), self.evaluator
        solved, success_rate = True, evaluator.last_success_rate
        if not self._has_stopped_at_solution:
            # The policy may pass without having been tested, and `verify` must agree.
            verification = evaluator.verify_policy(policy)
            solved, success_rate = verification.solved, verification.success_rate
        holdout_fitness, holdout_rate = evaluator.measure_holdout(policy)
        validation = evaluator.run_validation(policy)
        metrics = None if validation is None else validation.get_metrics()
        return Result(
            env_id=self.config.task.id,
            agent=self.config.agent.name,
            seed=self.seed,
            solved=solved,
            reason="solved" if self._has_stopped_at_solution else reason,
            evaluations=self.evaluations,
            evaluations_to_success=self.evaluations_to_success,
            generations=self.generations,
            restarts=getattr(self.agent, "restarts", 0),
            steps=self.steps,
            fitness=self.best_fitness,
            policy=policy,
            uncounted=dict(evaluator.uncounted),
            validation=metrics and {k: x for k, x in metrics.items() if k != "success_interval"},
            curve=self.curve,
            curve_steps=self.curve_steps,
            improvements=self.improvements,
            success_rate=success_rate,
            holdout_success_rate=None if success_rate is None else holdout_rate,
            holdout_fitness=holdout_fitness,
            steps_to_success=self.steps_to_success,
            task_metrics=dict(evaluator.measure_task_metrics(policy)),
            versions=get_versions(),
            reporters=self._hooks.reporters,
        )
