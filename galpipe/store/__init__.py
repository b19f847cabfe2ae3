"""Galaxies in sharded HDF5: ingest, the manifest, loading and splits."""
