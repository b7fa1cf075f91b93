"""Defines the record that each module of `drills` holds as `DRILL`."""

from lastrites.records import Record


class Drill(Record):
    """Declares a built-in drill."""

    summary: str
    features: tuple[str, ...]  # files in `features`, in the order that they run
    needs: tuple[str, ...]  # step and fixture modules, such as "steps.shred"
    opt_in: bool = False  # runs only when it is named
    independent: bool = False  # no scenario needs another, so they can be shared among sandboxes
