"""Data only: the built-in tasks, their default searches, and published figures."""
