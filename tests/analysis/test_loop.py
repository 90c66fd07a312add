from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from helpers import DISCRETE, LAB, ONE_POLE, ONE_POLE_NO_VELOCITY, Pid
from scipy.optimize import brentq
lazy import control

import gx_cartpole as gx

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:control")
SMOOTH = {"track_friction": 0, "force_floor": 0}
RIG = SMOOTH | {"motor_time_constant": 0.01, "step_seconds": 0.005, "action_delay": 1}


def compute_spectral_radius(loop, gain=1):
    return np.abs(control.feedback(gain * loop).poles()).max()


def is_env_stable(env_id, policy, **keywords):
    """Whether a small deviation stays within 100 times its size for 500 s."""
    limits = {"start": [0, 0, 1e-6, 0], "failure_angle": 1e-4}
    return gx.verify(env_id, policy, **limits, **keywords).solved


@pytest.fixture(scope="module")
def lqg():
    noisy = {"observation_noise": 0.001, "integral_weight": 1}
    return gx.design_lqg(ONE_POLE_NO_VELOCITY, **RIG, **noisy)


def test_env_turns_unstable_at_gain_margins(lqg):
    loop = gx.linearize_loop(ONE_POLE_NO_VELOCITY, lqg, **RIG)
    assert loop.dt == 0.005
    for end in (0.1, 20):
        margin = brentq(lambda gain: compute_spectral_radius(loop, gain) - 1, 1, end)
        # The force limit multiplies the loop's gain.
        outcomes = [
            is_env_stable(ONE_POLE_NO_VELOCITY, lqg, **RIG, force_limit=10 * margin * factor)
            for factor in (0.98, 1.02)
        ]
        assert outcomes == [end > 1, end < 1]


def test_env_turns_unstable_at_delay_margin(lqg):
    loop = gx.linearize_loop(ONE_POLE_NO_VELOCITY, lqg, **RIG)
    response = control.frequency_response(loop, np.geomspace(0.1, 600, 500))
    _, phase_margin, _, crossover = control.margin(response)
    last_stable = RIG["action_delay"] + int(np.radians(phase_margin) / crossover / loop.dt)
    for delay, expected in ((last_stable, True), (last_stable + 1, False)):
        keywords = RIG | {"action_delay": delay}
        assert is_env_stable(ONE_POLE_NO_VELOCITY, lqg, **keywords) == expected
        delayed = gx.linearize_loop(ONE_POLE_NO_VELOCITY, lqg, **keywords)
        assert (compute_spectral_radius(delayed) < 1) == expected


@pytest.mark.parametrize(
    ("plant", "limit_name"),
    [({"dry_friction": 0}, "force_limit"), ({"actuator": "acceleration"}, "acceleration_limit")],
)
def test_rig_turns_unstable_at_margins(plant, limit_name):
    plant = plant | {"observation_delay": 1}
    weights = {"state_weights": [100, 1, 100, 1], "force_weight": 0.1, "integral_weight": 10}
    controller = gx.design_lqg(LAB, **plant, **weights)
    loop = gx.linearize_loop(LAB, controller, **plant, reference=[(0, 0.3)])
    exact = plant | {"observation_resolution": 0, "start_spread": 0, "episode_seconds": 500}
    for end in (0.1, 20):
        margin = brentq(lambda gain: compute_spectral_radius(loop, gain) - 1, 1, end)
        limits = controller.task.keywords[limit_name] * margin * np.array([0.98, 1.02])
        outcomes = [is_env_stable(LAB, controller, **exact, **{limit_name: x}) for x in limits]
        assert outcomes == [end > 1, end < 1]

    response = control.frequency_response(loop, np.geomspace(0.1, 600, 500))
    _, phase_margins, _, _, crossovers, _ = control.stability_margins(response, returnall=True)
    last_stable = 1 + int((np.radians(phase_margins % 360) / crossovers).min() / loop.dt)
    for delay, expected in ((last_stable, True), (last_stable + 1, False)):
        keywords = exact | {"observation_delay": delay}
        assert is_env_stable(LAB, controller, **keywords) == expected
        delayed = gx.linearize_loop(LAB, controller, **keywords)
        assert (compute_spectral_radius(delayed) < 1) == expected


@pytest.mark.parametrize(
    "network", [gx.Mlp([4, 3, 1]), gx.Elman(4, 2), gx.Linear(4, 2), Pid().network], ids=repr
)
def test_loop_predicts_response_of_env_and_policy(network):
    rng = np.random.default_rng(0)
    policy = network.policy(rng.uniform(-1, 1, network.n_weights))
    policy = policy.attach_env(ONE_POLE, observation_scale=[1, 2, 3, 4])
    env = gym.make(ONE_POLE, **RIG, start=[0] * 4, observation_scale=[1, 2, 3, 4])
    inputs, observation, outputs = rng.uniform(-1e-5, 1e-5, 40), env.reset()[0], []
    for action in inputs:
        outputs.append(-policy(observation)[0])
        observation = env.step(np.array([action]))[0]
    response = control.forced_response(gx.linearize_loop(ONE_POLE, policy, **RIG), inputs=inputs)
    np.testing.assert_allclose(response.outputs, outputs, rtol=1e-5, atol=1e-14)


@dataclass(frozen=True)
class Saturating(gx.Controller):
    """A controller whose gain on x depends on the position at which it holds the cart."""

    offset: float = 0.5
    function: str = "tanh"

    def compute_action(self, observation, memory):
        return getattr(gx.math, self.function)(observation[0]) - self.offset + observation[2], []


def test_loop_is_linearized_at_equilibrium_away_from_zero():
    loop = gx.linearize_loop(ONE_POLE, Saturating(), observation_scale=1)
    np.testing.assert_allclose(-loop.C, [[1 - 0.5**2, 0, 1, 0]], atol=1e-6)


def test_noise_rounding_and_distributions_give_loop_of_mean_plant(lqg):
    errors = {"observation_noise": 0.1, "observation_resolution": 0.1, "force_noise": 1}
    random = {"motor_time_constant": gx.Uniform(0.005, 0.015), "action_delay": gx.Uniform(0, 1)}
    expected, actual = (
        gx.linearize_loop(ONE_POLE_NO_VELOCITY, lqg, **x)
        for x in (RIG, RIG | errors | random | {"impulses": [(0, 1)]})
    )
    assert actual(np.exp(0.05j)) == pytest.approx(expected(np.exp(0.05j)))


@pytest.mark.parametrize(
    ("env_id", "policy", "message"),
    [
        (DISCRETE, Saturating(), "only an action's sign"),
        (ONE_POLE, Saturating(0, "sign"), "no derivative"),
        (ONE_POLE, gx.Mlp([4, 1, 1], "relu").policy([1] * 5), "no derivative"),
        (ONE_POLE, Saturating(3), "no equilibrium"),
        (ONE_POLE, gx.Linear(2).policy([1, 1]), "takes 2 inputs"),
        (ONE_POLE, lambda observation: 0, "must be a gx.Policy"),
    ],
)
def test_loop_without_linear_model_is_refused(env_id, policy, message):
    with pytest.raises(ValueError, match=message):
        gx.linearize_loop(env_id, policy)
