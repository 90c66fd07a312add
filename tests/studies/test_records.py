"""Tables, plots, comparisons and exports take success and cost from one record per run."""

import csv
import dataclasses
import io
import shutil

import numpy as np
import pytest
from helpers import ONE_POLE, ROOT, TWO_POLES, TWO_POLES_NO_VELOCITY
lazy import iohinspector

import gx_cartpole as gx
from gx_cartpole.cli.main import main
from gx_cartpole.report import plots, tables
from gx_cartpole.studies import directory


def guess_weights(objective, seed, *, batch_size=1):
    rng = np.random.default_rng(seed)
    while True:
        objective(rng.uniform(-1, 1, (batch_size, objective.n_weights)))


@pytest.fixture(scope="module")
def batched_studies():
    return gx.sweep(ONE_POLE, guess_weights, {"batch_size": [1, 150]}, range(12))


def test_batch_size_changes_no_running_time(batched_studies):
    single, batched = (study.summary() for study in batched_studies)
    for name in ("ert", "ert_low", "median_evaluations", "worst_evaluations"):
        assert single[name] == batched[name]
    assert batched["mean_evaluations"] >= 150 > single["mean_evaluations"] == single["ert"]
    comparison = gx.compare_studies(*batched_studies)
    assert (comparison.ratio, comparison.interval, comparison.p_value) == (1, (1, 1), 1)
    lines = plots.plot_solved_fraction(batched_studies).axes[0].lines
    first, second = (line.get_xdata() for line in lines)
    np.testing.assert_array_equal(first, second)
    assert np.median(first[1:-1]) == single["median_evaluations"]


def test_run_that_goes_on_counts_its_first_success():
    def generate_weights(objective, seed):
        """The solution comes first, and a failing policy with a higher fitness later."""
        for weights in [*[np.zeros(4)] * seed, [0.1, 0.3, 1.0, 0.6], -np.ones(4)]:
            objective(weights)

    def compute_fitness(episodes):
        return np.nanmax(np.abs(episodes.forces), axis=2)

    arguments = {"network": gx.Mlp([4, 1]), "fitness_function": compute_fitness}
    study = gx.study(ONE_POLE, generate_weights, range(6), stop_on_success=False, **arguments)
    first_successes = [result.evaluations_to_success for result in study.results]
    assert first_successes == [1, 2, 3, 4, 5, 6] and not any(study.results)
    summary = study.summary()
    assert summary["solved"] == 6 and " 6/6 " in tables.text([study]) and "6 of 6" in repr(study)
    assert summary["ert"] == summary["mean_evaluations"] == np.mean(first_successes)
    assert summary["median_evaluations"] == np.median(first_successes)


@pytest.fixture
def interrupted_directory(tmp_path, monkeypatch):
    save_result, saved_seeds = directory.StoredStudy.save_result, []

    def save_until_interrupt(row, result, history=()):
        if len(saved_seeds) == 6:
            raise KeyboardInterrupt
        saved_seeds.append(save_result(row, result, history))

    gx.study(ONE_POLE, "random", range(5), out=tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(directory.StoredStudy, "save_result", save_until_interrupt)
        gx.study(ONE_POLE, "cmaes", [*range(15), 2**64 - 1], out=tmp_path)
    return tmp_path


def test_interrupted_study_gives_no_estimate(interrupted_directory):
    complete, study = studies = gx.load_studies(interrupted_directory)
    assert len(study.missing_seeds) == 10 and not complete.missing_seeds
    summary = study.summary()
    assert [summary[x] for x in ("ert", "mean_evaluations", "median_evaluations")] == [None] * 3
    assert tables.text(studies).splitlines()[3].split() == ["cmaes", "6/6,", "10", "missing"]
    for _, format_table in tables.FORMATS.values():
        assert "missing" in format_table(studies)
    for figure in (
        plots.plot_solved_fraction(studies),
        plots.learning_curves(studies),
        plots.plot_sweep(studies, "bound"),
    ):
        assert figure.legends[0].texts[1].get_text() == "cmaes: seeds missing, not drawn"
        assert not len(figure.axes[0].lines[-1].get_xdata())
    with pytest.raises(ValueError, match="lacks 10 of its seeds"):
        gx.compare_studies(complete, study)
    assert main(["replay", str(interrupted_directory)]) == 0
    assert "10 more were requested" in (interrupted_directory / "replay.html").read_text("utf-8")


def test_interrupted_study_is_completed_or_narrowed(interrupted_directory):
    narrowed = gx.study(ONE_POLE, "cmaes", range(15), out=interrupted_directory)
    assert gx.load_studies(interrupted_directory)[1].missing_seeds == [2**64 - 1]
    assert gx.load_studies(interrupted_directory, range(15))[1].summary() == narrowed.summary()
    gx.study(ONE_POLE, "cmaes", [2**64 - 1], out=interrupted_directory)
    assert gx.load_studies(interrupted_directory)[1].summary()["ert"] > 0


def test_version_2_study_says_that_its_seeds_are_unknown(tmp_path):
    path = shutil.copytree(
        ROOT / "tests/fixtures/version-2-features/study_setup", tmp_path / "study"
    )
    (old,) = gx.load_studies(path)
    assert "2/2†" in tables.text([old])
    settings = {"setup": "gomez2008", "mutation_rate": 0.3, "crossover": True}
    gx.study(ONE_POLE, "cosyne", [11], out=path, **settings)
    assert "2/2†" in tables.text(gx.load_studies(path))
    fresh = gx.study(ONE_POLE, "cosyne", [11, 12], **settings)
    assert [x.policy for x in fresh.results] == [x.policy for x in old.results]
    assert gx.study(ONE_POLE, "cosyne", [11, 12], out=path, **settings) == old
    assert "†" not in tables.text(gx.load_studies(path))


def test_table_shows_network_only_where_rows_differ():
    studies = gx.sweep(ONE_POLE, ["cmaes", "cosyne", "neat"], seeds=[1], setup="igel2009")
    expected = [
        "4-2-1 softsign skip, 14 weights",
        "recurrent 4-1 sigmoid bias, 6 weights",
        "its own",
    ]
    for format_table in (tables.text, tables.format_markdown, tables.format_latex):
        assert all(text in format_table(studies) for text in expected)
    assert [
        x["network"] for x in csv.DictReader(io.StringIO(tables.format_csv(studies)))
    ] == expected
    assert "6 weights" in str(gx.compare_studies(*studies[:2]))
    assert "weights" not in tables.text(gx.sweep(ONE_POLE, ["cmaes", "random"], seeds=[1]))


def test_agent_that_proposes_policies_has_its_own_network():
    def propose_policy(objective, seed):
        objective(gx.Mlp([4, seed, 1]).policy(np.zeros(5 * seed)))

    def propose_weights(objective, seed):
        objective(np.zeros(objective.n_weights))

    studies = gx.sweep(ONE_POLE, [propose_policy, propose_weights], seeds=[8, 9])
    assert [x.summary()["network"] for x in studies] == ["its own", "4-8-1, 40 weights"]
    assert "its own" in tables.text(studies) and "its own" in str(gx.compare_studies(*studies))


def test_label_is_shown_and_stored(tmp_path):
    study = gx.study(ONE_POLE, "cmaes", [1], label="Ours & 100%", out=tmp_path)
    (loaded,) = gx.load_studies(tmp_path)
    assert loaded.label == study.label == f"Ours & 100% on {ONE_POLE}"
    assert r"Ours \& 100\% & 1/1" in tables.format_latex([loaded])
    legend = plots.plot_solved_fraction([study.with_label("Theirs")]).legends[0]
    assert legend.texts[0].get_text() == "Theirs"
    assert r"($\mu$,$\lambda$)-ES &" in tables.format_latex([study.with_label("(μ,λ)-ES")])
    studies = gx.sweep(ONE_POLE, "cmaes", {"sigma": [0.3, 1], "gravity": [5, 6]}, [1])
    legend = plots.plot_sweep([x.with_label("Ours") for x in studies], "sigma").legends[0]
    assert [x.get_text() for x in legend.texts] == ["Ours (gravity=5)", "Ours (gravity=6)"]
    with pytest.raises(ValueError, match="label must be a string"):
        study.with_label(3)


def test_latex_prints_footnotes_of_its_columns():
    studies = gx.sweep(ONE_POLE, ["cmaes", "identify"], seeds=[1])
    _, footnotes = tables.format_latex(studies).split(r"\end{tabular}")
    assert "\n{*} Learns from every transition" in footnotes and "\nERT: " in footnotes
    assert "Mean:" not in footnotes and "\n%" not in footnotes


@pytest.mark.parametrize(
    ("env_id", "agent", "keywords", "expected"),
    [
        (TWO_POLES, "esp", {"setup": "gomez2008"}, None),
        (TWO_POLES, "esp", {"setup": "gomez1999"}, 3800),
        (ONE_POLE, "esp", {"setup": "gomez2008", "track_friction": 0}, 289),
        (ONE_POLE, "cne", {"setup": "gomez2008", "track_friction": 0}, None),
        (TWO_POLES_NO_VELOCITY, "cmaes", {"setup": "gomez2008"}, None),
        (TWO_POLES_NO_VELOCITY, "cmaes", {"setup": "gomez2008", "min_generalization": 200}, 6061),
    ],
)
def test_published_mean_stands_only_beside_its_own_setup(env_id, agent, keywords, expected):
    study = gx.study(env_id, agent, [1], max_evaluations=10, **keywords)
    assert study.summary().get("published_mean") == expected


def test_ratio_leaves_out_failed_runs_where_paper_did():
    template = gx.study(TWO_POLES_NO_VELOCITY, "neat", [1], setup="stanley2002", max_evaluations=10)
    (failed,) = template.results
    solved = dataclasses.replace(
        failed, reason="solved", solved=True, evaluations=20_000, evaluations_to_success=19_500
    )
    results = [solved, dataclasses.replace(failed, seed=2)]
    assert "published_ratio" not in gx.Study(template.setup, results).summary()  # a lower budget
    study = gx.Study(template.setup | {"max_evaluations": 100_000}, results)
    assert study.summary()["published_ratio"] == 20_000 / 33_184
    assert "0.60 (1 failed)" in tables.text([study])


@pytest.mark.needs("iohinspector")
def test_iohinspector_reads_each_improvement_at_its_evaluation(batched_studies, tmp_path):
    for study in batched_studies:
        study.export_iohprofiler(tmp_path)
    manager = iohinspector.DataManager()
    manager.add_folder(str(tmp_path))
    assert manager.n_runs == 24
    weights = np.random.default_rng(3).uniform(-1, 1, (600, 40))
    best = np.maximum.accumulate(gx.evaluate(ONE_POLE, gx.Mlp([4, 8, 1]), weights))
    fitness, indices = np.unique(best, return_index=True)
    for study in batched_studies:
        frame = manager.select(algorithms=[study.agent_label]).load(include_meta_data=True)
        run = frame.filter(frame["run_id"] == 4)
        assert run["evaluations"].to_list() == (indices + 1).tolist()
        assert run["raw_y"].to_list() == fitness.tolist()


def test_result_without_improvements_is_not_exported(tmp_path):
    (study,) = gx.load_studies(ROOT / "tests/fixtures/version-2-features/study_setup")
    with pytest.raises(ValueError, match="has no record of each improvement"):
        study.export_iohprofiler(tmp_path)
