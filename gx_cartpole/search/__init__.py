"""Searches: the ask/evaluate/tell loop with its budget, and studies over many seeds."""
