"""A trained model: its file, its training, the outlier flag and the combination."""

import galpipe.nn  # noqa: F401 (it sets up the threads, before torch loads)
