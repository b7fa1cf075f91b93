"""Holds one module for each command. Each has `register(app)`."""
