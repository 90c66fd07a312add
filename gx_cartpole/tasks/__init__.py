"""Tasks: their parameters, formulas and success criteria."""
