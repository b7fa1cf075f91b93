"""Prints results for people and programs, with one module for each kind of result."""
