"""Scores, their uncertainty and the promotion gate."""
