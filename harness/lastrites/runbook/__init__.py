"""Runs and checks the steps of an offboarding, for drills and for `offboard` alike.

`model.steps` declares the steps. `engine` decides which is next, the modules of `steps` run them, and
`dispatch` sends each to the controller and has the witness check it. All of them work on one `Runbook`,
and take what has been done from its ledger alone.
"""
