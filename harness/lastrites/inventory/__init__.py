"""Finds what of the tenant's would survive a shred of a key, and what else would be lost with it.

It only reads. Whatever AWS refuses or fails to answer becomes an `unread` finding, never an exception.
Start at `scanner.take_inventory`.
"""

from lastrites.inventory.result import Inventory
from lastrites.inventory.scanner import take_inventory

__all__ = ["Inventory", "take_inventory"]
