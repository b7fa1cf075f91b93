"""Stages the made-up tenants and accounts that drills run on."""
