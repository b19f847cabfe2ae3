"""Galaxies as they come: SUBFIND catalogs, CAMELS trees, parameter tables and users' tables."""
