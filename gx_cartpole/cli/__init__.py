"""This package implements the `gx-cartpole` command."""
