"""The `gx-cartpole` command."""
