"""Classify and search image sets with hashing networks on the SPD manifold."""
