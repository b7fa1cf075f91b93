"""Runs and checks the steps of an offboarding, for drills and for `offboard` alike."""
