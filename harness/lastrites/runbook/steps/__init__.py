"""The logic of the runbook's steps. A record in `model.steps` names its module here.

Each module has `run(runbook, step)`, which takes the step as far as it can go, and raises if that is not
to its end. If the record has a `check`, the module also has `check(runbook, step)`, which returns the
witness's `CheckResult`, or None if there is nothing that the witness can observe.
"""
