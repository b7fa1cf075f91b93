"""Keeps a run in a disposable account safe: admission checks, a guard on every call, and clean-up."""
