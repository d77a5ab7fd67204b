"""Sources: each lists the inputs that a recipe entry stands for."""
