"""Checking, cleaning, copying and forgetting what a store holds."""
