"""This package runs, stores, summarizes and compares searches over many seeds and settings."""
