"""A real tenant's offboarding, which takes days and several machines. The steps are in `lastrites.runbook`.

`commands` has one module for each command. Each opens a `session`, which builds the runbook from the
tenant's file, and ends with `sealing`. Between commands, the lead's machine keeps the `resolved_config`
and the `bundle_chain`, and people reach each other through the `shared_store`.
"""
