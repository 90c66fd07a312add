"""This package configures, runs and stores one search."""
