"""Finds the features, steps, drills and fixtures, and plans runs from them.

Those four folders are inside this package in a wheel, and at the top of a checkout.
"""

from pathlib import Path

ROOT = Path(__file__).parent
if not (ROOT / "features").is_dir():
    ROOT = ROOT.parents[2]
    __path__.append(str(ROOT))
