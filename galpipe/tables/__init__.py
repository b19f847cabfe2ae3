"""Reading and writing users' tables of galaxies, a batch of rows at a time."""
