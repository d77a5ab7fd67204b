"""Finding exact and edited copies."""
