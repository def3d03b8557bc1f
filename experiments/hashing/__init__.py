"""Every unsupervised encoder against code length: `python -m experiments.hashing --help`."""
