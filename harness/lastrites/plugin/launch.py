"""Runs drills in a pytest of our own, which no file, plugin or variable of the user's can steer."""

import os
from collections.abc import Iterable
from pathlib import Path

import pytest

from lastrites import plugin, suite
from lastrites.plugin.collection import DrillModule
from lastrites.plugin.environment import Stage
from lastrites.plugin.lifecycle import why_no_ending
from lastrites.plugin.parallel import Lanes, lanes_for
from lastrites.plugin.result import ENDING, Ending
from lastrites.plugin.state import ORDER, STAGE, Order
from lastrites.suite.definitions import modules_of, refuse_rival_steps

# pytest's reporters repeat what the evidence must not, and the rest only cost time.
UNUSED = (
    "assertion cacheprovider capture debugging doctest faulthandler junitxml legacypath logging pastebin"
    " setuponly setupplan stepwise subtests terminal threadexception unittest unraisableexception warnings"
)


def run_drills(order: Order, stage: Stage, plugins: Iterable[object] = ()) -> Ending:
    """One stage can serve any number of runs."""
    own = any(isinstance(module, Path) for drill in order.plan.drills for module in drill.modules)
    with stage.importing_steps(own=own):
        for drill in order.plan.drills:
            modules_of(drill)  # now, while the sandbox starts, and so that a broken file is a plain error
            refuse_rival_steps(drill, order.plan.scenarios)
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    arguments = ["-c", str(Path(__file__).with_name("pytest.ini")), "--rootdir", str(suite.ROOT)]
    arguments += ["--noconftest", "--disable-plugin-autoload", *(f"-pno:{name}" for name in UNUSED.split())]
    launcher = _Launcher(order, stage)
    if (lanes := lanes_for(order)) > 1:
        plugins = [*plugins, Lanes(lanes)]
    pytest.main(arguments, plugins=[plugin.__name__, launcher, *plugins])
    if ENDING not in launcher.config.stash:
        raise why_no_ending(launcher.config)
    return launcher.config.stash[ENDING]


class _Launcher:
    config: pytest.Config

    def __init__(self, order: Order, stage: Stage) -> None:
        self.order = order
        self.stage = stage

    def pytest_configure(self, config: pytest.Config) -> None:
        self.config = config
        config.stash[ORDER] = self.order
        config.stash[STAGE] = self.stage

    def pytest_collection(self, session: pytest.Session) -> bool:
        """Straight from the plan: no folder is searched."""
        for drill in self.order.plan.drills:
            session.items += DrillModule.of(drill, session, suite.ROOT / drill.name).collect()
        session.testscollected = len(session.items)
        return True
