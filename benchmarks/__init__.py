"""Timings of spdjax beside its peers: `python -m benchmarks --help`."""
