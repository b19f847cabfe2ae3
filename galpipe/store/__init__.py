"""Galaxies in sharded HDF5: ingest, the manifest and loading."""
