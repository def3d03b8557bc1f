"""Experiments on labelled sets and on vectors, run from a clone."""
