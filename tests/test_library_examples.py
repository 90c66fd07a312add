"""The examples that need a library which no extra installs."""

import re

import pytest
from helpers import ROOT, run_python

pytestmark = pytest.mark.slow


@pytest.mark.needs("minari", "pyarrow")
def test_clone_of_offline_dataset_solves_the_task(tmp_path):
    output = run_python(ROOT / "examples" / "offline_dataset.py", cwd=tmp_path).stdout
    assert "cloned from 2,000 steps: solved=True" in output


@pytest.mark.needs("pymoo")
def test_robust_controller_takes_more_effort(tmp_path):
    output = run_python(ROOT / "examples" / "effort_and_robustness.py", cwd=tmp_path).stdout
    frugal, robust = ([*map(float, x)] for x in re.findall(r"([\d.]+) N: balances (\d+)%", output))
    assert frugal[0] < robust[0] and frugal[1] + 10 < robust[1]
