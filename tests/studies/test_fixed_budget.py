"""Metrics within a fixed budget, steps as the cost, and rankings across tasks."""

import csv
import functools
import io
import json
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
import scipy.stats
from helpers import (
    ONE_POLE,
    ROOT,
    SWING_UP,
    THREE_POLES,
    TWO_POLES,
    TWO_POLES_NO_VELOCITY,
    compute_effort_reward,
)

import gx_cartpole as gx
from gx_cartpole.cli.main import main
from gx_cartpole.report import plots, tables
from gx_cartpole.studies.comparison import compare_by_ranks
from gx_cartpole.studies.ranking import adjust_p_values, compare_pairs, rank_agents
from gx_cartpole.studies.statistics import compute_median_interval
from gx_cartpole.studies.study import apply_cost
from gx_cartpole.tasks import registry

SEEDS = range(1, 9)
HOLDOUT_SEEDS = range(1000, 1200)


@functools.cache
def sweep_unsolved():
    agents = [("random", {"max_evaluations": x, "label": f"{x} guesses"}) for x in (300, 20, 1)]
    return gx.sweep([THREE_POLES, TWO_POLES], agents, seeds=SEEDS)


@functools.cache
def sweep_solved():
    return gx.sweep(TWO_POLES, ["cmaes", "identify"], seeds=SEEDS, max_steps=2000)


def compute_win_fraction(first, second):
    return np.mean([(x > y) + (x == y) / 2 for x in first for y in second])


@pytest.mark.parametrize("count", [1, 5, 6, 9, 10, 31, 2000])
def test_median_interval_equals_scipy(count):
    values = np.random.default_rng(count).normal(size=count)
    expected = tuple(scipy.stats.quantile_test(values).confidence_interval(0.95))
    assert compute_median_interval(values) == (None if count < 6 else expected)


def test_fitness_separates_studies_without_a_success():
    many, _, few = sweep_unsolved()[:3]
    values = [[x.fitness for x in study.results] for study in (many, few)]
    summary = many.summary()
    assert summary["solved"] == 0 and summary["median_fitness"] == np.median(values[0])
    assert (summary["fitness_low"], summary["fitness_high"]) == (min(values[0]), max(values[0]))
    assert f"{np.median(values[0]):g} ({min(values[0]):g} to " in tables.text([many])
    assert 'metric="fitness"' in str(gx.compare_studies(many, few))
    comparison = gx.compare_studies(many, few, metric="fitness")
    assert comparison.effect_size == compute_win_fraction(*values) > 0.9
    assert comparison.p_value < 0.01 and "effect size" in comparison._repr_html_()
    assert gx.compare_studies(many, many, metric="fitness").p_value == 1
    (axes,) = plots.plot_sweep([many, few], "max_evaluations", "fitness").axes
    assert {*np.concatenate([x.get_ydata() for x in axes.lines])} == {*np.median(values, 1)}


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        (ONE_POLE, {}),
        (ONE_POLE, {"max_steps": 15}),
        (ONE_POLE, {"reward_function": compute_effort_reward}),
        (TWO_POLES_NO_VELOCITY, {}),
    ],
)
def test_random_episodes_report_held_out_fitness(env_id, settings):
    study = gx.study(env_id, "random", [1], max_evaluations=3, start_spread=0.01, **settings)
    (result,) = study.results
    expected = gx.evaluate(
        env_id, result.policy, seeds=HOLDOUT_SEEDS, start_spread=0.01, **settings
    )
    assert study.summary()["median_fitness"] == result.holdout_fitness == expected[0]


def solve_on_changing_episodes(agent, max_evaluations, **settings):
    generations = []
    result = gx.solve(
        SWING_UP,
        agent,
        seed=1,
        max_evaluations=max_evaluations,
        callback=generations.append,
        **settings,
    )
    return result, generations


def test_random_search_returns_its_best_candidate_on_changing_episodes():
    result, generations = solve_on_changing_episodes("random", 8)
    best = max(generations, key=lambda x: x.best_fitness)
    assert best is not generations[-1]
    assert np.array_equal(result.policy.weights, best.best.weights)


@pytest.mark.parametrize("budget_name", ["max_evaluations", "max_simulated_steps"])
def test_truncated_generation_does_not_replace_a_better_policy(budget_name):
    whole, _ = solve_on_changing_episodes("cosyne", 20, population=20)
    budgets = {"max_evaluations": 100}
    budgets[budget_name] = 1 + (20 if budget_name == "max_evaluations" else whole.steps)
    truncated, generations = solve_on_changing_episodes("cosyne", population=20, **budgets)
    assert truncated.evaluations == 21 and generations[-1].best_fitness < whole.fitness
    assert truncated.holdout_fitness == whole.holdout_fitness


def test_swing_up_is_compared_by_its_score():
    studies = gx.sweep(SWING_UP, "random", {"bound": [0.01, 3]}, [1, 2, 3], max_evaluations=2)
    scores = [[x.validation["score"] for x in study.results] for study in studies]
    assert studies[0].get_metric_values("fitness") == pytest.approx(np.negative(scores[0]))
    assert gx.compare_studies(*studies, metric="score").effect_size == compute_win_fraction(
        *scores[::-1]
    )
    expected = 1 + np.greater(*scores).mean()
    assert rank_agents(studies).mean_ranks[studies[0].agent_label] == pytest.approx(expected)
    with pytest.raises(ValueError, match="cost has no effect on metric='score'"):
        rank_agents(studies, cost="steps")


@dataclass(frozen=True)
class Slider(gx.Task):
    state_names, max_steps, reward_threshold = ("x",), 5, 99.0
    metrics = gx.Metric("distance", direction="minimize"), gx.Metric("position")

    def sample_initial_state(self, key):
        return [1.0]

    def get_observation(self, state):
        return state

    def step_state(self, state, action):
        return [state[0] + 0.1 * action], -state[0], abs(state[0]) > 3

    def get_final_info(self, state):
        return {"distance": abs(state[0]), "position": state[0]}


def submit_gain(objective, seed, gain=-1.0):
    env = objective.make_env()
    env.reset()
    while not any(env.step(np.zeros(1))[2:4]):
        pass
    objective.submit_policy(gx.Linear(1).policy([gain]))


def test_metrics_of_a_users_task_compare_learners(request):
    gx.register_task("Slider-v0", Slider)
    request.addfinalizer(lambda: (registry._TASKS.pop("Slider-v0"), gym.registry.pop("Slider-v0")))
    studies = gx.sweep("Slider-v0", submit_gain, {"gain": [-1.0, 1.0]}, SEEDS)
    assert [result.steps for result in studies[0].results] == [5] * len(SEEDS)
    comparison = gx.compare_studies(*studies, metric="distance")
    assert comparison.medians == pytest.approx((0.9**5, 1.5)) and comparison.effect_size == 1
    assert gx.compare_studies(*studies, metric="position").effect_size == 0
    assert rank_agents(studies, metric="distance").mean_ranks[studies[0].agent_label] == 1
    with pytest.raises(ValueError, match="position has no direction"):
        rank_agents(studies, metric="position")


def test_missing_values_are_named():
    (old,) = gx.load_studies(ROOT / "tests/fixtures/version-3-features/study_random")
    assert "median_fitness" not in old.summary() and old.summary()["mean_success_rate"]
    with pytest.raises(ValueError, match="has no held-out fitness, since it was saved before"):
        gx.compare_studies(old, old, metric="fitness")
    with pytest.raises(ValueError, match="has no steps_to_success, since it was saved before"):
        gx.compare_studies(old, old, cost="steps")
    settings = {"start_spread": 0.01, "fitness_function": lambda x: x.step_counts.mean(1)}
    study = gx.study(ONE_POLE, "random", [1], max_evaluations=1, **settings)
    assert "unknown" in tables.text([study])
    with pytest.raises(ValueError, match="a fitness_function scores only training episodes"):
        gx.compare_studies(study, study, metric="fitness")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "fitness"}, "differ in max_steps"),
        ({"metric": "success_rate"}, "metric"),
        ({"cost": "seconds"}, "cost"),
        ({"metric": "fitness", "cost": "steps"}, "cost has no effect"),
    ],
)
def test_invalid_comparison_is_refused(arguments, message):
    studies = sweep_solved()[0], sweep_unsolved()[3]
    with pytest.raises(ValueError, match=message):
        gx.compare_studies(*studies, **arguments)
    with pytest.raises(ValueError, match=message):
        rank_agents(studies, **arguments)


def test_every_report_takes_steps_as_the_cost(tmp_path):
    studies = sweep_solved()
    steps = np.array([[x.steps_to_success for x in study.results] for study in studies])
    erts = steps.mean(1).tolist()
    assert [study.summary(cost="steps")["ert"] for study in studies] == erts
    assert studies[0].summary()["ert"] < erts[0]
    comparison = gx.compare_studies(*studies, cost="steps")
    assert comparison.ratio == erts[0] / erts[1]
    assert comparison.effect_size == compute_win_fraction(*-steps)
    for format_table in (tables.text, tables.format_markdown, tables.format_latex):
        table = format_table(studies, cost="steps")
        assert f"{erts[0]:,.0f} (" in table and "simulated steps" in table
        assert "not comparable" not in table and "not comparable" in format_table(studies)
    rows = csv.DictReader(io.StringIO(tables.format_csv(studies, cost="steps")))
    assert [float(row["median_steps"]) for row in rows] == np.median(steps, 1).tolist()
    runs = json.loads(tables.format_json(studies, cost="steps"))[0]["runs"]
    assert [run["running_time"] for run in runs] == steps[0].tolist()
    (axes,) = plots.plot_solved_fraction(studies, cost="steps").axes
    assert axes.get_xlabel() == "steps"
    assert list(axes.lines[0].get_xdata()[1:-1]) == sorted(steps[0])
    (axes,) = plots.plot_sweep(studies, "max_steps", cost="steps").axes
    assert {*np.concatenate([x.get_ydata() for x in axes.lines])} == {*erts}
    gx.write_page(studies, tmp_path / "page.html", cost="steps")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "ERT<small>steps" in page and f"<td>{steps[0, 0]:,}</td>" in page
    assert rank_agents(studies, cost="steps").outperformed[studies[1].agent_label]


def test_command_takes_steps_as_budget_and_cost(tmp_path, capsys):
    options = "--agent random --seeds 1-2 --cost steps --set max_simulated_steps=1,000 --format csv"
    assert main(["study", TWO_POLES, *options.split(), "--out", str(tmp_path)]) == 0
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert row["budget"] == "1000" and 1000 <= float(row["mean_steps_to_success"]) < 1200
    assert "simulated steps" in (tmp_path / "table.txt").read_text(encoding="utf-8")


def test_sweep_takes_settings_for_each_agent():
    network = gx.Mlp([4, 1])
    cmaes, neat = gx.sweep(ONE_POLE, [("cmaes", {"network": network}), "neat"], seeds=[1])
    assert cmaes == gx.study(ONE_POLE, "cmaes", [1], network=network)
    assert neat == gx.study(ONE_POLE, "neat", [1])
    assert gx.sweep(ONE_POLE, ("cmaes", {"network": network}), seeds=[1]) == [cmaes]
    with pytest.raises(ValueError, match="sigma is given both for one agent and for the whole"):
        gx.sweep(ONE_POLE, [("cmaes", {"sigma": 1})], {"sigma": [2]})


def test_ranking_orders_agents_across_tasks():
    studies = sweep_unsolved()
    ranking = rank_agents(studies[::-1])
    fitness = np.reshape([[x.fitness for x in study.results] for study in studies], (2, 3, -1))
    expected = scipy.stats.rankdata(-fitness, axis=1).mean((0, 2))
    assert [*ranking.mean_ranks] == ["300 guesses", "20 guesses", "1 guesses"]
    assert [*ranking.mean_ranks.values()] == pytest.approx(expected)
    assert ranking.p_values["1 guesses", "300 guesses"] == 3 * 2 / 2 ** len(SEEDS)
    assert "1 guesses" in ranking.outperformed["300 guesses"]
    assert not ranking.outperformed["1 guesses"]
    assert THREE_POLES in str(ranking) and THREE_POLES in ranking._repr_html_()
    assert list(plots.plot_ranking(ranking).axes[0].lines[0].get_xdata()) == pytest.approx(expected)


def test_ranking_of_one_seed_excludes_no_rank():
    ranking = rank_agents(gx.sweep(ONE_POLE, ["cmaes", "random"], seeds=[1]))
    assert [*ranking.intervals.values()] == [(1, 2)] * 2 and ranking.title.endswith("1 seed")


def test_solved_run_outranks_unsolved_ones():
    solved = gx.study(TWO_POLES, "identify", SEEDS)
    assert rank_agents([*sweep_unsolved()[3:], solved], cost="steps").mean_ranks["identify"] == 1


def test_evaluations_of_a_learner_are_not_compared():
    with pytest.raises(ValueError, match=r'^identify .* give cost="steps"'):
        gx.compare_studies(*sweep_solved())
    with pytest.raises(ValueError, match=r'^identify .* give cost="steps"'):
        rank_agents(sweep_solved())


def scale_step_count(trajectories, factor):
    return factor * trajectories.step_counts.mean(1)


@pytest.mark.parametrize(
    "functions",
    [
        [functools.partial(scale_step_count, factor=factor) for factor in (1, 9)],
        [lambda x: scale_step_count(x, 1), lambda x: scale_step_count(x, 9)],
    ],
)
def test_fitness_functions_of_one_name_are_not_compared(functions):
    grid = {"fitness_function": functions}
    studies = gx.sweep(ONE_POLE, ["random", "cmaes"], grid, [1], max_evaluations=1, max_steps=5)
    assert gx.compare_studies(*studies[1::2], metric="fitness").medians == (45, 45)
    with pytest.raises(ValueError, match="differ in fitness_function"):
        gx.compare_studies(*studies[:2], metric="fitness")


def run_scaled_study(agent, function, **arguments):
    settings = {"max_evaluations": 1, "max_steps": 5, "fitness_function": function}
    return gx.study(ONE_POLE, agent, [1], **settings, **arguments)


@pytest.mark.parametrize("versions", [(None, None), (1, 2), (None, 1)])
def test_fitness_functions_of_separate_calls_need_one_code_version(versions):
    functions = lambda x: scale_step_count(x, 1), lambda x: scale_step_count(x, 9)
    studies = [
        run_scaled_study(agent, function, code_version=version)
        for agent, function, version in zip(["random", "cmaes"], functions, versions, strict=True)
    ]
    with pytest.raises(ValueError, match=r"differ in code_version.*with one code_version"):
        gx.compare_studies(*studies, metric="fitness")
    with pytest.raises(ValueError, match="differ in code_version"):
        rank_agents(studies, metric="fitness")
    assert "the fitness is not comparable" in tables.format_markdown(studies)
    studies = [run_scaled_study(x, functions[1], code_version=1) for x in ("random", "cmaes")]
    assert gx.compare_studies(*studies, metric="fitness").medians == (45, 45)
    assert "not comparable" not in tables.format_markdown(studies)


def test_fitness_function_has_one_label_for_all_agents(tmp_path):
    def evaluate_constant(value, objective, seed):
        objective(np.full(objective.n_weights, value))

    agents = [
        (functools.partial(evaluate_constant, 0.1), lambda x: scale_step_count(x, 1)),
        ("random", lambda x: scale_step_count(x, 9)),
        (functools.partial(evaluate_constant, 0.2), functools.partial(scale_step_count, factor=2)),
        ("cmaes", functools.partial(scale_step_count, factor=2)),
    ]
    entries = [(agent, {"fitness_function": function}) for agent, function in agents]
    swept = gx.sweep(ONE_POLE, entries, seeds=[1], max_evaluations=1, max_steps=5, out=tmp_path)
    expected = ["<lambda>", "<lambda> #2", *["scale_step_count(factor=2)"] * 2]
    for studies in swept, gx.load_studies(tmp_path):
        for study, label in zip(studies, expected, strict=True):
            assert f"fitness_function={label}," in study.label
        assert gx.compare_studies(*studies[2:], metric="fitness").medians == (10, 10)
        with pytest.raises(ValueError, match="differ in fitness_function"):
            gx.compare_studies(*studies[:2], metric="fitness")


@pytest.mark.parametrize(
    ("plot", "arguments", "is_marked"),
    [
        (plots.plot_solved_fraction, {}, True),
        (plots.plot_solved_fraction, {"cost": "steps"}, False),
        (plots.learning_curves, {}, True),
        (plots.learning_curves, {"cost": "steps"}, False),
        (plots.plot_sweep, {"name": "max_steps"}, True),
        (plots.plot_sweep, {"name": "max_steps", "cost": "steps"}, False),
        (plots.plot_sweep, {"name": "max_steps", "metric": "fitness"}, False),
    ],
)
def test_plots_mark_the_evaluations_of_a_learner(plot, arguments, is_marked):
    texts = plot(sweep_solved(), **arguments).legends[0].texts
    assert ["comparable" in text.get_text() for text in texts] == [False, is_marked]


def test_learning_curves_name_their_own_unit():
    (axes,) = plots.learning_curves(apply_cost(sweep_solved(), "steps")).axes
    assert axes.get_xlabel() == "evaluations"


def test_learning_curve_in_steps_follows_the_simulated_episodes():
    def evaluate_three(objective, seed):
        for gain in (-1, 0, 0.1):
            step_counts.append(objective(gx.Linear(4).policy([0, 0, gain, gain])))

    step_counts = []
    study = gx.study(ONE_POLE, evaluate_three, [1])
    (axes,) = plots.learning_curves([study], cost="steps").axes
    steps, fitness = axes.lines[0].get_data()
    ends = np.cumsum(np.add(step_counts, 1))  # The fitness omits the failing step.
    best = np.maximum.accumulate(step_counts)
    assert axes.get_xlabel() == "steps" and [steps[0], steps[-1]] == [ends[0], ends[-1]]
    assert list(fitness) == [best[ends <= x][-1] for x in steps] and fitness[-1] > fitness[0]


def test_learning_curve_in_steps_ends_at_the_running_time():
    (axes,) = plots.learning_curves(sweep_solved(), cost="steps").axes
    expected = [x.summary(cost="steps")["worst_steps"] for x in sweep_solved()]
    assert [line.get_xdata()[-1] for line in axes.lines] == expected
    assert [line.get_ydata()[-1] for line in axes.lines] == [2000, 2000]
    study = gx.study(SWING_UP, "cmaes", [1], max_evaluations=128)
    (axes,) = plots.learning_curves([study], cost="steps").axes
    assert axes.lines[0].get_xdata()[-1] == study.results[0].steps


def test_learner_refuses_a_fitness_function():
    with pytest.raises(ValueError, match="fitness_function has no effect on identify"):
        gx.solve(ONE_POLE, "identify", fitness_function=lambda x: scale_step_count(x, 1))


def test_plots_show_the_step_budget():
    studies = gx.sweep(THREE_POLES, "random", {"max_simulated_steps": [100, 3000]}, [1])
    assert studies[0].results[0].steps > 100
    (axes,) = plots.plot_solved_fraction(studies, cost="steps").axes
    assert [line.get_xdata()[-1] for line in axes.lines] == [100, 3000]
    (axes,) = plots.plot_sweep(studies, "max_simulated_steps", "fitness").axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["100", "3,000"]


def test_incomplete_ranking_is_refused():
    with pytest.raises(ValueError, match="has 0 studies of 1 guesses"):
        rank_agents(sweep_unsolved()[:5])
    with pytest.raises(ValueError, match="at least 2 agents"):
        rank_agents(sweep_unsolved()[:1])
    with pytest.raises(ValueError, match="has other seeds"):
        rank_agents([sweep_unsolved()[3], gx.study(TWO_POLES, "identify", [1])])


def test_holm_correction_matches_a_worked_example():
    assert adjust_p_values([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])


def simulate_runs(rng, task_correlation, shift=0.0):
    """Return losses by agent, task and seed. They are skewed, and tie at a budget."""
    shared, own = rng.normal(size=(4, 1, 20)), rng.normal(size=(4, 5, 20))
    logs = task_correlation**0.5 * shared + (1 - task_correlation) ** 0.5 * own
    logs[0] -= shift
    return np.minimum(np.exp(logs + 0.5 * rng.normal(size=20)), 2)


@pytest.mark.parametrize("task_correlation", [0, 0.9])
def test_ranking_bounds_the_false_positive_rate(task_correlation):
    def measure_rate(trial_count, shift):
        rng = np.random.default_rng(0)
        runs = (simulate_runs(rng, task_correlation, shift) for _ in range(trial_count))
        tests = (compare_pairs(scipy.stats.rankdata(x, axis=0)).values() for x in runs)
        return np.mean([any(p_value < 0.05 for _, p_value in pairs) for pairs in tests])

    assert measure_rate(200, 0) <= 0.05
    assert measure_rate(20, 2) >= 0.9


def test_metric_comparison_bounds_the_false_positive_rate():
    rng = np.random.default_rng(0)
    p_values = [compare_by_ranks(*simulate_runs(rng, 0)[:2, 0])[1] for _ in range(500)]
    assert 0 < np.mean(np.less(p_values, 0.05)) <= 0.05
