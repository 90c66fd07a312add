import itertools

import numpy as np
import pytest
from helpers import ONE_POLE, SWING_UP, assert_identical, load_controller

import gx_cartpole as gx

POLICY = load_controller(ONE_POLE)


def test_cells_match_evaluate():
    grid = {"theta": [0.0, 0.15], "half_length": np.array([0.01, 0.5, 9]), "action_delay": range(4)}
    actual = gx.map_robustness(ONE_POLE, POLICY, max_steps=300, x=1, **grid, gravity=12)
    expected = np.empty((2, 3, 4))
    for i, j, delay in np.ndindex(expected.shape):
        keywords = {"start": [1, 0, grid["theta"][i], 0], "half_length": grid["half_length"][j]}
        keywords |= {"action_delay": delay, "gravity": 12}
        (expected[i, j, delay],) = gx.evaluate(ONE_POLE, [POLICY], max_steps=300, **keywords)
    assert len(np.unique(expected)) > 5
    assert_identical(actual.mean_steps, expected)
    assert_identical(actual.success_rate, (expected == 300) * 1.0)


def test_random_cells_average_seeds_for_any_callable():
    arguments = {"max_steps": 100, "observation_noise": [0, 2]}
    actual = gx.map_robustness(ONE_POLE, lambda observation: POLICY(observation), **arguments)
    expected = gx.evaluate(ONE_POLE, [POLICY], seeds=range(20), max_steps=100, observation_noise=2)
    assert actual.mean_steps.tolist() == [100, expected.item()] and expected < 100


def test_swing_up_uses_its_own_success():
    policy = gx.Mlp([5, 1]).policy(np.zeros(5))
    actual = gx.map_robustness(SWING_UP, policy, x=[0, 0.1], seeds=[1])
    assert actual.mean_steps.min() == 300 and not actual.success_rate.any()


def test_plot_places_unsorted_values(tmp_path):
    result = gx.map_robustness(
        ONE_POLE, POLICY, max_steps=300, half_length=[9, 0.5, 0.01], cart_mass=[1, 20]
    )
    axes = result.plot(tmp_path / "map.png").axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("half_length", "cart_mass")
    assert_identical(axes.collections[0].get_array().data, result.mean_steps[::-1].T)
    labels = sorted(axes.get_xticklabels(), key=lambda label: label.get_position())
    assert [label.get_text() for label in labels] == ["0.01", "0.5", "9"]
    assert (tmp_path / "map.png").stat().st_size > 5000
    curve = gx.map_robustness(ONE_POLE, POLICY, max_steps=300, start=[[0, 0, 0, 0], [2, 3, 0, 0]])
    assert curve.plot(metric="success_rate").axes[0].lines[0].get_ydata().tolist() == [1, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cart_mass": 2}, "at least one list"),
        ({"half_lenght": [1]}, "Did you mean 'half_length'"),
        ({"cart_mass": [1, -1]}, "above zero"),
        ({"cart_mass": []}, "number of values of cart_mass"),
        ({"x": np.zeros(2000), "theta": np.zeros(2000)}, "number of cells.*1,000,000"),
    ],
)
def test_invalid_grid_is_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        gx.map_robustness(ONE_POLE, POLICY, **arguments)


def test_numeric_axes_equal_a_task_per_cell():
    policy, arguments = load_controller(ONE_POLE), {"max_steps": 300, "seeds": [1, 2]}
    grid = {"half_length": [0.002, 0.5, 4], "force_noise": [0, 3], "force_limit": [2, 30]}
    actual = gx.map_robustness(ONE_POLE, policy, **grid, **arguments).mean_steps
    cells = (dict(zip(grid, x, strict=True)) for x in itertools.product(*grid.values()))
    expected = [gx.evaluate(ONE_POLE, policy, **cell, **arguments)[0] for cell in cells]
    assert actual.ravel().tolist() == expected and len(set(expected)) > 4
