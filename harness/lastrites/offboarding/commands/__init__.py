"""The commands of a real offboarding. Each returns its result, for `lastrites.cli` to print."""
