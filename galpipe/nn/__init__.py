"""Tensors only: recipes, the encoding, the network and its trainer. Needs nothing but torch and safetensors."""

import os

# Read when torch loads. By default its idle threads spin so long that one other busy process slows training tenfold.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
