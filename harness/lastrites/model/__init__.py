"""The records that the other packages share, and the table of runbook steps. Nothing here does I/O."""
