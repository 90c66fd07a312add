"""Fitness functions and success criteria."""
