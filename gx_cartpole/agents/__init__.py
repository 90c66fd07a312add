"""This package holds the optimizers and the model learners."""
