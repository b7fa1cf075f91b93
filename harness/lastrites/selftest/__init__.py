"""Tests the drills, by running them against mutants: our own subjects, each with one deliberate fault."""
