"""Prefect servers: the one of `picmill up`, the private one of a command, and the deployments put on them."""
