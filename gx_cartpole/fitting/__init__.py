"""The fit of a task's keywords to the log of a real plant."""
