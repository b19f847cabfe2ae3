"""The moment network: encoding, training, the outlier flag, the combination and model files."""
