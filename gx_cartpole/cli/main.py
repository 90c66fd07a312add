"""The entry point configures the process, and turns errors into exit statuses."""

import atexit
import gc
import io
import signal
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from ..utils.isolation import import_cma_without_plotting
from .parser import build_parser
lazy from ..rollout.episodes import compilation_delay
lazy from . import commands, study  # so that --help does not wait for Numba


def _install_signal_handlers(received_signals: list[int]) -> None:
    """SIGTERM stops the command as Ctrl-C does: results are saved and workers end."""

    def handle_signal(number: int, _: Any) -> None:
        received_signals.append(number)
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handle_signal)


def _describe_saved_state(parsed: Namespace) -> str:
    if parsed.command == "study" and parsed.out:
        return "; finished seeds are saved, and the same command resumes"
    if parsed.command == "solve" and parsed.out and any(parsed.out.rglob("policy.json")):
        return f"; the best policy so far is in {parsed.out}, and the same command continues"
    return ""


def _optimize_startup_and_exit(command: str) -> None:
    """Halve a short run's time. This affects the whole process, so the library must not call it."""
    gc.set_threshold(200_000)  # Compiling allocates many objects, and frees few.
    atexit.register(gc.freeze)  # A last collection of Numba's objects would only take time.
    if command in ("solve", "verify"):
        compilation_delay.remaining_seconds = 1.0
    if command in ("solve", "study"):
        import_cma_without_plotting()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status.

    The status is 0 if done, 1 if not solved, 2 after an error, 130 after SIGINT and 143 after
    SIGTERM.
    """
    parsed = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every console can encode ≥.
    received_signals: list[int] = []
    try:
        if arguments is None:
            _install_signal_handlers(received_signals)
            _optimize_startup_and_exit(parsed.command)
        module = study if parsed.command == "study" else commands
        return getattr(module, f"run_{parsed.command}")(parsed)
    except (Exception, KeyboardInterrupt) as error:
        # An interrupted import or extension module may raise any other exception.
        if received_signals or isinstance(error, KeyboardInterrupt):
            print(f"gx-cartpole: stopped{_describe_saved_state(parsed)}", file=sys.stderr)
            return 128 + (received_signals[0] if received_signals else signal.SIGINT)
        if isinstance(error, ChildProcessError | ConnectionError):
            print(f"gx-cartpole: error: {error}{_describe_saved_state(parsed)}", file=sys.stderr)
        elif isinstance(error, ValueError | OSError | ImportError):
            print(f"gx-cartpole: error: {error}", file=sys.stderr)
        else:
            traceback.print_exc()  # Python's own status of 1 would read as "not solved".
        return 2
