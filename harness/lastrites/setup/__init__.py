"""Getting ready for a game day in an account: the files that `init` writes, and the checks of `doctor`."""
