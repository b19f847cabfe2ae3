"""Job files, and the studies that they make of the galaxies in a work folder."""
