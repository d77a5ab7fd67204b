"""Prefect tasks: retries, progress and artifacts around thin calls into the library."""
