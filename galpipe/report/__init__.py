"""Figures and the HTML page, drawn from result tables alone."""
