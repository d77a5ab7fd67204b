"""The stages that turn listed inputs into a dataset version."""
