"""The agents `ppo` and `dqn` train models of Stable-Baselines3 on the objective's envs."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ..policies.torch_import import import_torch_policy
from ..tasks.compiled import MAX_STEPS, CompiledTask
from ..utils.validation import (
    import_extra,
    validate_boolean,
    validate_integer,
    validate_number,
    validate_per_entry,
    validate_positive,
)
from .protocols import AgentHooks

_DEFAULT_STEP_BUDGET = 1_000_000
# The training of a balancing task. These were chosen on seeds from 10,000 up.
_EPISODE_STEPS = 500
_CART_SPREAD, _POLE_SPREAD = (0.5, 0.1), (0.02, 0.02)
_CART_UNITS, _POLE_UNITS = (1.0, 1.0), (0.1, 1.0)  # of the model's inputs, in SI units
_PENALTY_AT_TRACK_LIMIT = 0.72
# SB3 resets env i with its seed plus i, and the test and held-out episodes have lower seeds.
_SEED_RANGE = 2**20, 2**31
_MAX_ENV_COUNT, _MAX_UNITS = 4096, 4096
_DQN_STEPS_PER_SUBMISSION, _DQN_FINAL_EXPLORATION = 4096, 0.02


def _import_sb3(module: str = "") -> Any:
    return import_extra(f"stable_baselines3{module}", "sb3")


def _derive_training_spread(task: CompiledTask) -> list[float]:
    """Return the default spread, reduced to half of the distance from the start to a limit."""
    plants: Any = task.extreme_definitions
    plant, pole_count = plants[0], len(plants[0].start) // 2 - 1
    track_limit, failure_angle = np.min([(x.track_limit, x.failure_angle) for x in plants], 0)
    limits = [track_limit, np.inf, *[failure_angle, np.inf] * pole_count]
    spread = np.minimum(
        _CART_SPREAD + _POLE_SPREAD * pole_count, (limits - np.abs(plant.start)) / 2
    )
    return np.maximum(spread, plant.start_spread).tolist()


def _derive_input_scale(task: CompiledTask) -> list[float]:
    units = _CART_UNITS + _POLE_UNITS * (len(task.start) // 2 - 1)
    return np.divide(
        units[:: 1 if task.observes_velocities else 2], task.observation_scale
    ).tolist()


@dataclass(eq=False)
class _Sb3Agent(AgentHooks):
    """A subclass creates the model, which this class trains and submits.

    The keyword-only fields are the agent's settings.
    """

    uses_global_generators = True

    n_inputs: int
    seed: int
    _: KW_ONLY
    env_count: int = 64
    batch_size: int = 1024
    learning_rate: float = 1e-3
    discount: float = 0.99
    hidden_sizes: Sequence[int] = (64, 64)
    input_scale: Any = None
    episode_steps: int | None = None
    training_spread: Any = None
    position_penalty: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(sizes := self.hidden_sizes, list | tuple):
            raise ValueError(f"hidden_sizes must be a list of integers, not {sizes!r}")
        self.env_count = validate_integer("env_count", self.env_count, 1, _MAX_ENV_COUNT)
        self.hidden_sizes = [validate_integer("hidden_sizes", x, 1, _MAX_UNITS) for x in sizes]
        self._arguments = {
            "batch_size": validate_integer("batch_size", self.batch_size, 2, 2**20),
            "learning_rate": validate_positive("learning_rate", self.learning_rate),
            "gamma": validate_number("discount", self.discount, 0, 1),
            "seed": int(np.random.default_rng(self.seed).integers(*_SEED_RANGE)),
            "device": "cpu",
        }
        if self.input_scale is not None:
            self.input_scale = validate_per_entry("input_scale", self.input_scale, self.n_inputs)
            validate_positive("input_scale", min(self.input_scale))
        if self.episode_steps is not None:
            self.episode_steps = validate_integer("episode_steps", self.episode_steps, 1, MAX_STEPS)
        spread = self.training_spread
        self._keywords = {} if spread is None else {"start_spread": spread}
        if penalty := validate_number("position_penalty", self.position_penalty, 0):

            def penalize_position(state: Any, action: Any) -> Any:
                return 1 - penalty * abs(state[0])

            self._keywords["reward_function"] = penalize_position
        _import_sb3()  # The search isolates PyTorch's generator only once that is imported.

    @staticmethod
    def derive_defaults(task: CompiledTask) -> dict[str, Any]:
        """Short episodes from one start would not teach a policy to keep the cart on the track."""
        defaults: dict[str, Any] = {"max_simulated_steps": _DEFAULT_STEP_BUDGET}
        if task.spec.criterion == "balancing":
            penalty = round(_PENALTY_AT_TRACK_LIMIT / vars(task.definition)["track_limit"], 9)
            defaults["input_scale"] = _derive_input_scale(task)
            defaults["episode_steps"] = _EPISODE_STEPS
            defaults["training_spread"] = _derive_training_spread(task)
            defaults["position_penalty"] = 0.0 if task.reward_function else penalty
        return defaults

    @property
    def _steps_per_submission(self) -> int:
        raise NotImplementedError

    def _create_model(self, env: Any) -> Any:
        raise NotImplementedError

    def _normalize_env(self, env: Any) -> Any:
        """Use `VecNormalize` for a fixed scale too, since an imported policy includes that."""
        normalize = _import_sb3(".common.vec_env").VecNormalize
        if self.input_scale is None:
            return normalize(env, gamma=self._arguments["gamma"])
        env = normalize(env, training=False, norm_reward=False, clip_obs=np.inf, epsilon=0)
        env.obs_rms.var, env.obs_rms.count = np.square(self.input_scale), MAX_STEPS
        return env

    def train(self, objective: Any) -> None:
        if (step_budget := objective._env_factory.step_budget) < self._steps_per_submission:
            raise ValueError(
                f"max_simulated_steps={step_budget} is too small, since the first policy is "
                f"submitted after {self._steps_per_submission} steps"
            )
        limit = min(self.episode_steps or MAX_STEPS, objective.max_steps)
        env = objective.make_sb3_vec(self.env_count, max_episode_steps=limit, **self._keywords)
        torch = import_extra("torch", "sb3")
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)  # More are slower for small networks, and change the results.
        try:
            model = self._create_model(self._normalize_env(env))
            # The default logger would create a temporary directory.
            model.set_logger(_import_sb3(".common.logger").Logger(None, []))
            while True:  # The objective ends this loop with an exception.
                model.learn(self._steps_per_submission, reset_num_timesteps=False)
                objective.submit_policy(import_torch_policy(model))
        finally:
            torch.set_num_threads(thread_count)


@dataclass(eq=False, kw_only=True)
class Ppo(_Sb3Agent):
    """Proximal policy optimization, which submits its policy after each update."""

    rollout_steps: int = 128
    initial_log_std: float | None = None
    recurrent: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rollout_steps = validate_integer("rollout_steps", self.rollout_steps, 2, 2**16)
        if self._steps_per_submission % self.batch_size:
            raise ValueError(
                f"batch_size={self.batch_size} must divide env_count * rollout_steps, which is "
                f"{self._steps_per_submission}"
            )
        sizes = self.hidden_sizes
        self._policy_arguments: dict[str, Any] = {"net_arch": sizes}
        if self.initial_log_std is not None:
            log_std = validate_number("initial_log_std", self.initial_log_std, -20, 2)
            self._policy_arguments["log_std_init"] = log_std
        self._algorithm, self._policy_name = _import_sb3().PPO, "MlpPolicy"
        if validate_boolean("recurrent", self.recurrent):
            if not sizes:
                raise ValueError("with recurrent=True, hidden_sizes must begin with the LSTM's")
            self._algorithm = import_extra("sb3_contrib", "sb3").RecurrentPPO
            self._policy_name = "MlpLstmPolicy"
            self._policy_arguments.update(lstm_hidden_size=sizes[0], net_arch=sizes[1:])

    @property
    def _steps_per_submission(self) -> int:
        return self.rollout_steps * self.env_count

    @staticmethod
    def derive_defaults(task: CompiledTask) -> dict[str, Any]:
        defaults = _Sb3Agent.derive_defaults(task)
        if task.observation_size < len(task.state_names):  # Part of the state is hidden.
            defaults |= {"recurrent": True, "hidden_sizes": (32, 32), "rollout_steps": 32}
        if task.spec.criterion == "balancing" and not task.discrete:
            defaults["initial_log_std"] = -1.5
        return defaults

    def _create_model(self, env: Any) -> Any:
        if env.venv.task.discrete and "log_std_init" in self._policy_arguments:
            raise ValueError("initial_log_std has no effect with discrete actions; omit it")
        return self._algorithm(
            self._policy_name,
            env,
            n_steps=self.rollout_steps,
            policy_kwargs=self._policy_arguments,
            **self._arguments,
        )


@dataclass(eq=False, kw_only=True)
class Dqn(_Sb3Agent):
    """Deep Q-learning, with one gradient step for each step of the vector env."""

    env_count: int = 16
    batch_size: int = 128
    exploration_steps: int = 20_000
    target_interval: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, low in (("exploration_steps", 1), ("target_interval", self.env_count)):
            setattr(self, name, validate_integer(name, getattr(self, name), low, 2**62))

    @property
    def _steps_per_submission(self) -> int:
        return -(-_DQN_STEPS_PER_SUBMISSION // self.env_count) * self.env_count

    def _create_model(self, env: Any) -> Any:
        model = _import_sb3().DQN(
            "MlpPolicy",
            env,
            train_freq=1,
            target_update_interval=self.target_interval,
            policy_kwargs={"net_arch": self.hidden_sizes},
            **self._arguments,
        )
        # SB3's own schedule spans one call of `learn`, and the agent makes many.
        model.exploration_schedule = lambda _: max(
            1 - model.num_timesteps / self.exploration_steps, _DQN_FINAL_EXPLORATION
        )
        return model
