"""Holds one module for each drill, which names its features, steps and fixtures."""
