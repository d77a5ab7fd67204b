"""The recipe: what to collect, how to split it and what to train."""
