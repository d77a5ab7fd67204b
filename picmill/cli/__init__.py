"""The command line and the Python operations behind it."""
