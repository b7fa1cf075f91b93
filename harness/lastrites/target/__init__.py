"""Gives access to where a drill runs: the sandbox, or an account."""
