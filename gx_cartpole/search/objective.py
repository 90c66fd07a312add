"""An agent without `ask` and `tell` uses its task through an `Objective`."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from ..policies.architecture import Architecture
from ..policies.base import Policy
from ..utils.validation import FloatArray, is_valid_array, validate_array, validate_boolean
from .counted_envs import EnvFactory

_NAME = "the weights given to the objective"


class SearchEnded(BaseException):
    """The exception that unwinds the optimizer. `except Exception` does not catch it."""


class SearchEndedInThread(SearchEnded, Exception):
    """The form for other threads, since `ThreadPool` hangs on what is not an `Exception`."""


class Objective:
    """An agent that is a function `run(objective, seed)` gets this as its first argument.

    Call it with one weight vector or policy to get its fitness as a float, or with a matrix or a
    list of policies to get an array. Higher is better. Each call is one generation of the search.
    A call after a success, or one that exceeds a budget, does not return: it ends `run`. A call
    raises ValueError if the weights have the wrong shape or are not finite.

    An agent that learns from transitions steps the envs of `make_env` or `make_vec`, whose steps
    count and can end `run` in the same way, and passes its policies to `submit_policy`.

    Attributes:
        network: The network whose weights are searched.
        n_weights: The length of a weight vector.
        max_steps: The length of a training episode, which is the envs' default time limit.
    """

    def __init__(
        self,
        network: Architecture | None,
        evaluate: Callable[[Any], FloatArray],
        submit: Callable[[Policy, bool], object],
        env_factory: EnvFactory,
    ) -> None:
        self.network: Any = network  # A built-in learner has none.
        self.n_weights, self.max_steps = network.n_weights if network else 0, env_factory.step_limit
        self._evaluate, self._submit, self._env_factory = evaluate, submit, env_factory

    def make_env(self, **keywords: Any) -> gym.Env:
        """Make an env of the search's task, whose steps count towards the search's cost.

        Args:
            **keywords: Arguments as for `gym.make`, such as `start_spread`, `reward_function` and
                `max_episode_steps`. They apply to this env only, and tables name them.

        Returns:
            A Gymnasium env, whose random stream follows from the search's seed.

        Raises:
            ValueError: A keyword is invalid, or changes the observation's size or scale, or
                `step_seconds`.
        """
        return self._env_factory.make_env(keywords)

    def make_vec(self, count: int, **keywords: Any) -> gym.vector.VectorEnv:
        """Make a native vector env, in which the step of each env counts.

        Args:
            count: The number of envs.
            **keywords: The keywords of `make_env`, and `autoreset_mode`.

        Returns:
            A Gymnasium vector env.

        Raises:
            ValueError: `count` is invalid, or `make_env` would refuse a keyword.
        """
        return self._env_factory.make_vec(count, keywords)

    def make_sb3_vec(self, count: int, **keywords: Any) -> Any:
        """Make the env of `make_vec` as a `VecEnv` of Stable-Baselines3.

        Args:
            count: The number of envs.
            **keywords: The keywords of `make_env`.

        Returns:
            An `Sb3VecEnv`.

        Raises:
            ValueError: `count` is invalid, or `make_env` would refuse a keyword.
            ModuleNotFoundError: The extra `sb3` is not installed.
        """
        return self._env_factory.make_sb3_vec(count, keywords)

    def submit_policy(self, policy: Policy, *, should_verify: bool = True) -> None:
        """Make `policy` the search's result, until a later one replaces it.

        A submission is one evaluation. It returns no fitness, so its steps count as those of a
        test. If the policy meets the task's criterion, the search has its success.

        Args:
            policy: A policy of any network, such as `gx.import_torch_policy` returns.
            should_verify: Whether to apply the criterion, which is wasted on a policy that has
                just failed.

        Raises:
            ValueError: `policy` is not a policy that suits the search's env.
        """
        self._validate_policy(policy)
        self._submit(policy, validate_boolean("should_verify", should_verify))

    def _validate_policy(self, policy: Any) -> None:
        if not isinstance(policy, Policy):
            raise ValueError(
                f"expected a policy, not a {type(policy).__name__}; network.policy(weights) and "
                "gx.import_torch_policy(model) make one"
            )
        task = self._env_factory.task
        policy.network.validate_for_task(task)
        for name, value, expected in (
            ("observation_scale", policy.expected_observation_scale, task.get_observation_scale()),
            ("step_seconds", policy.expected_step_seconds, task.step_seconds),
        ):
            if value not in (None, expected):
                raise ValueError(f"the policy has {name}={value}, but the search has {expected}")

    def __call__(self, weights: ArrayLike | Policy | Sequence[Policy]) -> Any:
        if is_valid_array(weights) and weights.shape == (self.n_weights,):  # This only saves time.
            return self._evaluate(weights[None]).item()
        candidates: Any = weights if isinstance(weights, list | tuple) else [weights]
        if not any(isinstance(x, Policy) for x in candidates):
            return self._evaluate_weights(weights)
        for policy in candidates:
            self._validate_policy(policy)
        fitness = self._evaluate(candidates)
        return float(fitness[0]) if isinstance(weights, Policy) else fitness.copy()

    def _evaluate_weights(self, weights: Any) -> Any:
        if len(shape := np.shape(weights)) < 2:
            return self._evaluate(validate_array(_NAME, weights, self.n_weights)[None]).item()
        if len(shape) == 2 and shape[0] == self.n_weights != shape[1]:
            raise ValueError(
                f"{_NAME} must have shape (n, {self.n_weights}), not {shape}. If each column is a "
                "candidate, as with SciPy's vectorized=True, pass the transpose: "
                "objective(weights.T)"
            )
        rows = validate_array(_NAME, weights, None, self.n_weights)
        return self._evaluate(rows).copy() if len(rows) else np.empty(0)

    def __deepcopy__(self, memo: Any) -> Self:
        """An optimizer that copies its problem must still count in the same search."""
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "the objective counts evaluations, so it cannot be sent to another process; pass it "
            "a matrix of candidates, and give workers to gx.solve or gx.study"
        )
