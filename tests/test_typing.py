"""A type checker knows the results and the keywords in a user's script."""

import re
import subprocess
import sys

from helpers import ROOT

# A line that the checker must reject ends with the name of the error.
SCRIPT = """
from typing import assert_type

import gx_cartpole as gx

ENV = "GomezCartPole-v0"
result = gx.solve(ENV, gravity=1.62, network=gx.Mlp([4, 1]), rollouts=2)
assert_type(result, gx.Result)
assert_type(result.evaluations, int)
assert_type(gx.study(ENV, gravity=gx.Uniform(1, 2), backend="jax"), gx.Study)
studies = gx.sweep(ENV, grid={"sigma": [0.3, 1]}, half_length=[0.5])
assert_type(studies[0], gx.Study)
assert_type(studies[:2], gx.StudyList)

assert_type(gx.verify(ENV, result.policy, gravity=1.62).steps, int | None)
assert_type(gx.verify(ENV, lambda observation: observation[:1]).solved, bool)
gx.evaluate(ENV, result.policy, mass=1.5)

# The names that a user's task or an agent declares are accepted.
gx.solve(ENV, mass=1.5, sigma=1.0)
gx.study(ENV, mass=1.5, sigma=1.0)
gx.sweep(ENV, mass=1.5, sigma=1.0)

gx.solve(ENV, gravity="moon")  # invalid-argument-type
gx.verify(ENV, result.policy, gravity="moon")  # invalid-argument-type
gx.verify(ENV, result.policy).step_count  # missing-attribute
gx.solve(ENV, network=8)  # invalid-argument-type
gx.study(ENV, gravity="moon")  # invalid-argument-type
gx.sweep(ENV, network=8)  # invalid-argument-type
"""


def test_ty_reports_exactly_the_marked_lines(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    options = "--output-format=concise", "--python", sys.prefix, "--extra-search-path", ROOT
    command = [sys.executable, "-m", "ty", "check", *options, "script.py"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    reported = re.findall(r"^script\.py:(\d+):\d+: \w+\[([\w-]+)\]", process.stdout, re.MULTILINE)
    lines = enumerate(SCRIPT.splitlines(), 1)
    expected = [(str(number), line.split("  # ")[1]) for number, line in lines if "  # " in line]
    assert reported == expected, process.stdout + process.stderr
