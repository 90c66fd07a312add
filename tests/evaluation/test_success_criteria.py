"""`solve` and `verify` apply one criterion, and it is the stated one."""

import functools
import math

import gymnasium as gym
import pytest
from helpers import (
    ONE_POLE,
    SWING_UP,
    TWO_POLES,
    load_controller,
    make_scripted_optimizer,
    run_episode,
)

import gx_cartpole as gx
from gx_cartpole.report import tables


def count_successful_starts(env_id, policy, seeds, **keywords):
    """Run each start alone for 3,000 steps, and then the rest in shared lanes."""
    evaluate = functools.partial(gx.evaluate, env_id, policy, **keywords)

    def count_lasting(group):
        if evaluate(seeds=group) == 100_000:
            return len(group)
        return sum(map(count_lasting, [group[::2], group[1::2]])) if len(group) > 1 else 0

    return count_lasting([x for x in seeds if evaluate(seed=x, max_steps=3000) == 3000])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "agent", "spread"),
    [(TWO_POLES, "tuned", 0.05), (ONE_POLE, "neat", 0.1), (ONE_POLE, "identify", 0.1)],
)
def test_random_start_solution_generalizes_to_unseen_starts(env_id, agent, spread):
    result = gx.solve(env_id, agent, seed=3, start_spread=spread)
    verification = gx.verify(env_id, result.policy, start_spread=spread)
    assert result.solved and verification.solved
    assert result.success_rate == verification.success_rate >= 0.95
    seeds = range(1000, 1040)
    assert count_successful_starts(env_id, result.policy, seeds, start_spread=spread) >= 35


def test_holdout_rate_counts_other_reset_seeds(tmp_path):
    policy, keywords = load_controller(TWO_POLES), {"start_spread": 0.12}
    optimizer = make_scripted_optimizer([policy])
    study = gx.study(TWO_POLES, optimizer, [1], rollouts=1, out=tmp_path, **keywords)
    expected = count_successful_starts(TWO_POLES, policy, range(1000, 1200), **keywords) / 200
    (result,) = gx.load_studies(tmp_path)[0].results
    assert result.holdout_success_rate == expected != result.success_rate
    assert study.summary()["mean_holdout_success_rate"] == expected
    assert f"{expected:.1%}" in tables.text([study])
    assert gx.solve(TWO_POLES, make_scripted_optimizer([policy])).holdout_success_rate is None


def test_success_rate_counts_200_reset_seeds():
    policy, keywords = load_controller(TWO_POLES), {"start_spread": 0.12}
    verification = gx.verify(TWO_POLES, policy, **keywords)
    success_count = count_successful_starts(TWO_POLES, policy, range(200), **keywords)
    assert 0 < success_count < 190
    assert (verification.success_rate, verification.solved) == (success_count / 200, False)
    optimizer = make_scripted_optimizer([policy], [policy], [policy])
    result = gx.solve(TWO_POLES, optimizer, rollouts=1, **keywords)
    assert (result.solved, result.success_rate) == (False, verification.success_rate)


def test_rollouts_sets_episodes_per_candidate():
    optimizer = make_scripted_optimizer([load_controller(ONE_POLE)])
    result = gx.solve(ONE_POLE, optimizer, start_spread=0.001, rollouts=3)
    assert (result.evaluations, result.steps) == (1, 300_000)
    with pytest.raises(ValueError, match="rollouts needs a random start"):
        gx.solve(ONE_POLE, rollouts=3)


def test_swing_up_solve_agrees_with_verify():
    policy = load_controller(SWING_UP)
    result = gx.solve(SWING_UP, make_scripted_optimizer([policy]))
    assert result.solved and result.success_rate == gx.verify(SWING_UP, policy).success_rate


def test_truth_value_equals_solved(env_id):
    policy = load_controller(env_id)
    assert gx.verify(env_id, policy)
    assert not gx.verify(env_id, policy.network.policy(0 * policy.weights))
    assert gx.solve(env_id, make_scripted_optimizer([policy]))
    zero_policy = policy.network.policy(0 * policy.weights)
    assert not gx.solve(env_id, make_scripted_optimizer([zero_policy]))


def test_failure_angle_past_horizontal_is_rejected():
    policy = load_controller(ONE_POLE)
    for call in (
        lambda: gx.solve(ONE_POLE, failure_angle=12),
        lambda: gx.study(ONE_POLE, seeds=[1], failure_angle=12),
        lambda: gx.verify(gym.make(ONE_POLE, failure_angle=12), policy),
    ):
        with pytest.raises(ValueError, match=r"radians: for 12°, give 0\.2094"):
            call()
    assert gx.verify(ONE_POLE, policy, failure_angle=math.pi / 2)
    zero_policy = policy.network.policy(0 * policy.weights)
    state = run_episode(ONE_POLE, zero_policy, 70, failure_angle=12)[1]
    assert abs(state[2]) > math.pi / 2


def test_exhausted_runs_count_what_they_spent():
    def create_optimizer(network, seed):
        policy = load_controller(ONE_POLE)
        weights = policy.weights * (seed == 0)
        return make_scripted_optimizer([policy.network.policy(weights)])(network, seed)

    summary = gx.study(ONE_POLE, create_optimizer, range(3), max_evaluations=1000).summary()
    assert summary["solved"] == 1 and summary["mean_is_lower_bound"]
    assert summary["mean_evaluations"] == summary["mean_evaluations_to_success"]
    assert summary["mean_evaluations"] == 1
