"""Helpers that know nothing of tasks: validation, files, labels and process state."""
