"""Executes independent searches concurrently: walk-forward steps, seeds and permutation repeats."""
