import os
import re
import time
from typing import NamedTuple

ONE_POLE, ONE_POLE_NO_VELOCITY = "GomezCartPole-v0", "GomezCartPoleNoVelocity-v0"
TWO_POLES, TWO_POLES_NO_VELOCITY = "GomezDoublePole-v0", "GomezDoublePoleNoVelocity-v0"
SWING_UP = "RandomizedSwingUp-v0"


class Row(NamedTuple):
    label: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None


def is_selected(label):
    """The variable ROWS is a pattern that limits which rows are timed."""
    return re.search(os.environ.get("ROWS", ""), label)


def measure_seconds(call, clock=time.perf_counter):
    start_time = clock()
    call()
    return clock() - start_time


def measure_best_times(*calls, clock=time.perf_counter):
    """Each call's shortest time, interleaved for 3 s and 5 rounds, or fewer after 20 s."""
    calls[0]()  # Warms up gx-cartpole's kernels.
    rounds = [[measure_seconds(call, clock) for call in calls]]
    elapsed_seconds = sum(rounds[0])
    while elapsed_seconds < 20 and (len(rounds) < 5 or elapsed_seconds < 3):
        rounds.append([measure_seconds(call, clock) for call in calls])
        elapsed_seconds += sum(rounds[-1])
    return [min(times) for times in zip(*rounds, strict=True)]


def compare_times(
    label, call, peer_call=None, peer="genoxide", unit_count=1, clock=time.perf_counter
):
    if not is_selected(label):
        return None
    best_times = measure_best_times(*filter(None, (call, peer_call)), clock=clock)
    times = [seconds / unit_count for seconds in best_times]
    return Row(label, times[0], peer, times[1]) if peer_call else Row(label, times[0])
