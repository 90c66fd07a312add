"""Optimizers and model learners."""
