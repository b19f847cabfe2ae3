"""Metrics, cross-code tests and the ranking of properties."""
