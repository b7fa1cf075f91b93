"""Reads what users write: `lastrites.toml` and tenant files. Each section has a module."""
