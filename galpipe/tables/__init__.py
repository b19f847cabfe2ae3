"""Reading and writing users' tables of galaxies, a piece at a time."""
