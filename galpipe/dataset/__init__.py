"""Which galaxies a model learns from and is scored on, and how an observer would see them."""
