"""Checks AWS and Vault independently, and gives the verdict. It never relies on what a subject reports."""
