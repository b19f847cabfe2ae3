"""Optuna studies, and the workers that fill them."""
