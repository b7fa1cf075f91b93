"""Finds external programs: on PATH, or else as a pinned conda-forge build in the user's cache."""

import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from lastrites.errors import UnavailableError

log = logging.getLogger(__name__)

CACHE_VARIABLE = "LASTRITES_CACHE_DIR"
PINS = {
    "nodejs": "26.10.0",
    "opa": "1.17.0",
    "opentofu": "1.11.5",
    "terraform-provider-aws": "6.46.0",
    "vault": "2.0.1",
}
PACKAGE_OF_PROGRAM = {"node": "nodejs", "npm": "nodejs", "npx": "nodejs", "tofu": "opentofu"}
OFFLINE = "With no network, copy in a cache that `lastrites fetch` has filled."
# Written last, so a prefix without it is what an interrupted install left.
COMPLETE = ".complete"


def cache_dir() -> Path:
    if chosen := os.environ.get(CACHE_VARIABLE):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("lastrites")


def find_tool(program: str) -> Path:
    """Returns the program's path, installing the pinned build if it is not on PATH."""
    if found := shutil.which(program):
        return Path(found).absolute()
    return package_prefix(PACKAGE_OF_PROGRAM.get(program, program)) / "bin" / program


def package_prefix(package: str, version: str | None = None) -> Path:
    """Returns the folder that holds the package and its dependencies, installing them if needed.

    `version` is for a package that has no pin.
    """
    version = version or PINS[package]
    prefix = cache_dir() / "tools" / f"{package}-{version}"
    install_once(prefix, f"{package} {version} from conda-forge", lambda: _install(package, version, prefix))
    return prefix


def install_once(prefix: Path, what: str, install: Callable[[], None]) -> None:
    """Calls `install` unless `prefix` already holds a complete installation.

    If several processes want it at once, one installs it and the others wait.
    """
    if (prefix / COMPLETE).exists():  # before the lock, which a read-only cache could not take
        return
    from filelock import FileLock

    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{prefix}.lock"):
            if not (prefix / COMPLETE).exists():
                log.info("Installing %s into %s", what, prefix)
                shutil.rmtree(prefix, ignore_errors=True)
                install()
                (prefix / COMPLETE).touch()
    except OSError as error:
        raise UnavailableError(
            f"could not install {what} into {prefix.parent}: {error.strerror or error}",
            hint=f"{CACHE_VARIABLE} names another folder.",
        ) from error


def _install(package: str, version: str, prefix: Path) -> None:
    import asyncio

    from rattler import Gateway, VirtualPackage, install, solve

    async def fetch() -> None:
        gateway = Gateway(cache_dir=cache_dir() / "repodata")
        spec = f"{package} =={version}"
        records = await solve(
            ["conda-forge"], [spec], gateway=gateway, virtual_packages=VirtualPackage.detect()
        )
        show_progress = log.isEnabledFor(logging.INFO)
        await install(records, prefix, cache_dir=cache_dir() / "packages", show_progress=show_progress)

    try:
        asyncio.run(fetch())
    except Exception as error:  # rattler's errors share no base class
        root_cause = str(error).rpartition("Caused by:")[2].strip()
        # The advice is in the message, since a scenario's reason has no room for a hint.
        raise UnavailableError(
            f"could not install {package} {version} from conda-forge. {OFFLINE}", hint=f"Cause: {root_cause}"
        ) from error
