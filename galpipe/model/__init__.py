"""The moment network: encoding, training, the outlier flag, the combination and model files."""

import os

# Read when torch loads. By default its idle threads spin so long that one other busy process slows training tenfold.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
