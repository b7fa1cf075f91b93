"""Finds the drills: the built-in modules of `drills`, and a team's own from its config."""

import difflib
import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from lastrites import suite
from lastrites.config.drills import DrillsConfig, OwnDrill
from lastrites.errors import UsageError
from lastrites.suite.drill import Drill


@dataclass(frozen=True)
class CatalogueEntry:
    """A drill, with the paths of its features and its step modules."""

    name: str
    summary: str
    features: tuple[Path, ...]
    modules: tuple[str | Path, ...]  # ours by name, a team's by file; a later one overrides an earlier
    opt_in: bool
    file: Path | None = None  # of a built-in drill
    independent: bool = False


def catalogue(config: DrillsConfig) -> dict[str, CatalogueEntry]:
    """Returns every drill by name, with the built-in ones first."""
    folder = suite.ROOT.resolve() / "drills"
    ours = (_built_in(folder / f"{module.name}.py") for module in pkgutil.iter_modules([str(folder)]))
    built_in = {entry.name: entry for entry in ours}
    return built_in | {name: _own(name, drill, built_in) for name, drill in config.own.items()}


def choose(entries: dict[str, CatalogueEntry], names: Sequence[str]) -> list[CatalogueEntry]:
    """Returns the named drills or, with no names, every drill that is not opt-in."""
    if not names:
        return [entry for entry in entries.values() if not entry.opt_in]
    for name in names:
        if name not in entries:
            hint = f"{suggestion(name, entries)} A drill of your own needs --config."
            raise UsageError(f"there is no drill called {name!r}", hint=hint)
    return [entries[name] for name in dict.fromkeys(names)]


def suggestion(typed: str, known: Iterable[str]) -> str:
    """Returns a hint that offers the known name closest to a mistyped one."""
    close = difflib.get_close_matches(typed, list(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else "`lastrites drill --list` shows what there is."


def _built_in(file: Path) -> CatalogueEntry:
    drill: Drill = import_module(f"{suite.__name__}.drills.{file.stem}").DRILL
    features = tuple(suite.ROOT / "features" / name for name in drill.features)
    modules = tuple(f"{suite.__name__}.{name}" for name in drill.needs)
    name = file.stem.replace("_", "-")
    return CatalogueEntry(
        name=name,
        summary=drill.summary,
        features=features,
        modules=modules,
        opt_in=drill.opt_in,
        file=file,
        independent=drill.independent,
    )


def _own(name: str, drill: OwnDrill, built_in: dict[str, CatalogueEntry]) -> CatalogueEntry:
    if name in built_in:
        raise UsageError(f"`drills.own.{name}` has the name of a built-in drill", hint="Give it another.")
    borrowed = choose(built_in, drill.uses) if drill.uses else []
    modules = (*(module for entry in borrowed for module in entry.modules), *_files(drill.steps, ".py"))
    return CatalogueEntry(name, drill.summary, _files(drill.features, ".feature"), modules, drill.opt_in)


def _files(paths: Iterable[Path], suffix: str) -> tuple[Path, ...]:
    """Returns the files with this suffix that the paths name or contain."""
    files: list[Path] = []
    for path in paths:
        found = list(_files_below(path, suffix, set())) if path.is_dir() else [path]
        if not found or found[0].suffix != suffix or not found[0].is_file():
            raise UsageError(
                f"{path} is not a {suffix} file, or a folder that holds one",
                hint="Paths under `[drills.own]` are taken relative to the config file.",
            )
        files += (file.resolve() for file in found)
    return tuple(dict.fromkeys(files))


def _files_below(folder: Path, suffix: str, seen: set[Path]) -> Iterator[Path]:
    """Yields a folder's files recursively. Unlike `rglob`, it follows links and reports read errors."""
    seen.add(here := folder.resolve())
    try:
        for path in sorted(folder.iterdir()):
            if path.is_dir():
                if here.is_relative_to(path.resolve()):
                    raise UsageError(f"{path} is a link to a folder that holds it", hint="Remove the link.")
                if path.resolve() not in seen:
                    yield from _files_below(path, suffix, seen)
            elif not path.name.startswith("."):
                if not path.exists():
                    raise UsageError(f"{path} is a link to nothing", hint="Fix the link, or remove it.")
                if path.suffix == suffix:
                    yield path
    except OSError as error:
        raise UsageError(f"{error.filename}: cannot be read: {error.strerror}") from error
