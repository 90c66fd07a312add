"""Time gx-cartpole beside its peers, and print a Markdown table.

    python benchmarks/run.py [episodes] [searches] [envs] [planner] [command] [scale] [custom]
                             [formulas] [rig] [jointed] [experiments] [studies] [limits]
                             [jax_envs] [jax_populations] [cores] [envpool_envs]

Without arguments it runs all but the last five groups.
The variable ROWS, a regular expression, selects rows by their label.
Each side has one core, and is warm unless a row says so.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import importlib
import sys

import llvmlite.binding as llvm

GROUPS = (
    "episodes",
    "searches",
    "envs",
    "planner",
    "command",
    "scale",
    "custom",
    "formulas",
    "rig",
    "jointed",
    "experiments",
    "studies",
)


def format_duration(seconds):
    if seconds is None:
        return ""
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)):
        if seconds >= size or unit == "ns":
            return f"{seconds / size:.3g} {unit}"


if __name__ == "__main__":
    print(f"Processor: {os.environ.get('NUMBA_CPU_NAME') or llvm.get_host_cpu_name()}\n")
    print("| work | ours | peer | its time | ratio |\n|---|--:|---|--:|--:|")
    for group in sys.argv[1:] or GROUPS:
        for row in filter(None, importlib.import_module(group).generate_rows()):
            ratio = f"{row.peer_seconds / row.seconds:.3g}×" if row.peer_seconds else ""
            cells = (
                row.label,
                format_duration(row.seconds),
                row.peer,
                format_duration(row.peer_seconds),
                ratio,
            )
            print("|", " | ".join(cells), "|", flush=True)
