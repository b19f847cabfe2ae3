"""Galaxies as simulators publish them: SUBFIND catalogs, CAMELS trees and parameter tables."""
