"""Presentation of results: tables, plots, animations and pages."""
