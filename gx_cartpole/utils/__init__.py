"""These modules handle validation, files, labels and process state, independently of tasks."""
