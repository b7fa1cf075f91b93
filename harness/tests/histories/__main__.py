"""Plays many histories and prints a tally: `python -m tests.histories FIRST [COUNT]`.

A single history is printed in full, with the output of its commands.
"""

import argparse
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

import tests.conftest  # noqa: F401 - it hides the developer's own account, Vault and proxy
from lastrites.config.schema import Config
from lastrites.target.sandbox import Sandbox
from tests.histories.history import History
from tests.histories.in_process import InProcess
from tests.histories.oracle import ViolationError
from tests.support.zygote import zygote

PER_SANDBOX = 25  # moto slows down as it fills


class Tally:
    def __init__(self):
        self.shapes, self.moves, self.outcomes, self.exceptions = (Counter() for _ in range(4))
        self.failures, self.commands, self.began = defaultdict(list), [], time.monotonic()

    def play(self, history):
        """Returns how the history ended, and whether it failed."""
        try:
            outcome = history.play()
            self.outcomes[outcome] += 1
            return outcome, False
        except ViolationError as violation:
            self.failures[violation.kind].append(history.seed)
            return f"FAILED {violation}", True
        except Exception:
            self.failures["an error in the test"].append(history.seed)
            return f"FAILED {traceback.format_exc()}", True
        finally:
            self.shapes.update(history.shapes)
            self.moves += history.made
            self.exceptions += history.operator.declared
            self.commands.append(history.commands.count)

    def show(self):
        played = len(self.commands)
        print(f"\n{played} histories in {time.monotonic() - self.began:.0f} s")
        print(f"Commands: {sum(self.commands) / played:.1f} on average, {max(self.commands)} at most")
        for title in ("shapes", "moves", "exceptions", "outcomes"):
            counts = getattr(self, title)
            print(f"{title.title()}: {counts.total()}")
            print("".join(f"{count:7} {name}\n" for name, count in counts.most_common()), end="")
        print(f"Failures: {sum(map(len, self.failures.values()))}")
        for kind, seeds in self.failures.items():
            print(f"{len(seeds):7} {kind}: seeds {' '.join(map(str, seeds))}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.histories", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1)
    parser.add_argument("--forks", action="store_true", help="run each command as a process of its own")
    parser.add_argument("--logs", type=Path, help="a folder for the transcript of each history that fails")
    options, tally = parser.parse_args(), Tally()
    seeds = range(options.first, options.first + options.count)
    for start in range(0, len(seeds), PER_SANDBOX):
        with ExitStack() as stack:
            controls = stack.enter_context(Sandbox(Config())).target().controls
            forks = options.forks and stack.enter_context(zygote())
            for seed in seeds[start : start + PER_SANDBOX]:
                began = time.monotonic()
                with tempfile.TemporaryDirectory() as folder:
                    history = History(seed, forks or InProcess(), controls, Path(folder).resolve())
                    ending, failed = tally.play(history)
                if len(seeds) == 1:
                    print(history.transcript(with_output=True))
                if failed and options.logs:
                    options.logs.mkdir(parents=True, exist_ok=True)
                    (options.logs / f"{seed}.txt").write_text(f"{history.transcript(True)}\n{ending}\n")
                print(f"{seed} ({time.monotonic() - began:.1f} s): {ending}", flush=True)
    tally.show()
    return bool(tally.failures)


if __name__ == "__main__":
    sys.exit(main())
