"""Re-exports `connect`, which belongs to `account`."""

from lastrites.target.account import connect as connect
