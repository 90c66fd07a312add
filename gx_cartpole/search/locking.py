"""This module gives a search the exclusive use of its output directory."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

MANIFEST_NAME = "settings.json"


def _validate_unused(directory: Path) -> None:
    # Hidden files include the lock, and temporary files that a killed write left behind.
    if not (directory / MANIFEST_NAME).exists() and any(directory.glob("[!.]*")):
        raise ValueError(f"{directory} holds other files; choose a new or empty directory")


@contextlib.contextmanager
def acquire_directory(directory: Path) -> Iterator[Path]:
    """Lock a directory, and yield the path of its manifest.

    The operating system releases the lock if the process dies. If nothing else is saved, the
    manifest is removed, so that other settings can use the directory.
    """
    manifest = directory / MANIFEST_NAME
    lock = filelock.FileLock(directory / ".lock", blocking=False)
    if not (directory / ".lock").exists():
        _validate_unused(directory)  # before the lock file is put among a user's files
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise BlockingIOError(
            f"{directory} is in use by another search; wait for it, or choose another"
        ) from None
    except OSError as error:
        raise OSError(error.errno, f"cannot write {directory}: {error.strerror}") from None
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(lock.release)
        _validate_unused(directory)
        had_manifest = manifest.exists()
        try:
            yield manifest
        finally:
            if not had_manifest and list(directory.glob("[!.]*")) == [manifest]:
                manifest.unlink()
