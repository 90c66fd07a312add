import contextlib
import io
import sys
import time

import numpy as np
import pytest
from helpers import ONE_POLE, SWING_UP, TWO_POLES_NO_VELOCITY

import gx_cartpole as gx
from gx_cartpole.evaluation import functions


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream_class", "progress", "seconds", "is_shown"),
    [
        (Terminal, True, 1.1, True),
        (Terminal, True, 0, False),
        (Terminal, False, 1.1, False),
        (io.StringIO, True, 1.1, False),
    ],
)
def test_slow_verify_shows_bar_on_terminal(monkeypatch, stream_class, progress, seconds, is_shown):
    delays = [seconds]

    def compute_action(observation):
        time.sleep(delays.pop() if delays else 0)
        return np.ones(1)

    gx.verify(ONE_POLE, lambda _: np.ones(1))  # Compiling would take a second too.
    monkeypatch.setattr(sys, "stderr", stream := stream_class())
    gx.verify(ONE_POLE, compute_action, progress=progress)
    assert ("/100000" in stream.getvalue()) == is_shown


@pytest.mark.parametrize(
    ("env_id", "keywords", "expected_total", "last_limit"),
    [
        (ONE_POLE, {"observation_noise": 0.01, "seeds": range(3)}, 400_000, 100_000),
        (TWO_POLES_NO_VELOCITY, {}, 100_000 + 625_000, 1000),
        (SWING_UP, {"scenarios": [1, 2, 3]}, 3 * 300, 300),
    ],
)
def test_progress_reaches_last_episode(monkeypatch, env_id, keywords, expected_total, last_limit):
    counts = []

    @contextlib.contextmanager
    def record_progress(label, total, unit, is_enabled):
        assert total == expected_total
        yield counts.append

    monkeypatch.setattr(functions, "show_progress", record_progress)
    gx.verify(env_id, lambda _: np.ones(1), **keywords)
    assert counts == sorted(set(counts))
    assert expected_total - last_limit < counts[-1] <= expected_total
