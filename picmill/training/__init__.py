"""The stages that turn a stored dataset version into a stored, scored model."""
