"""Prepares an account for a game day: the files that `init` writes, and the checks of `doctor`."""
