"""What `install`, `run` and `compare` are made of."""
