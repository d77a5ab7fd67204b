"""From features or scores to calibrated probabilities."""
