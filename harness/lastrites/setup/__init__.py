"""Prepares a game day or an offboarding: the files that `init` writes, and the checks of `doctor`."""
