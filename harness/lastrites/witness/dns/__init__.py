"""Reads a hosted zone and the account registry independently of the reaper, and audits the zone."""
