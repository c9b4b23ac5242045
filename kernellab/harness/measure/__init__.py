"""Checks and times one config on one case. All of it runs in a worker."""
