"""Cleans up from `cleanup` or `confirm`, which must pass the account's admission checks again."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import filelock
from msgspec.structs import replace

from lastrites.config.schema import Config
from lastrites.config.target import TargetConfig
from lastrites.errors import UsageError
from lastrites.evidence.archive import saved_worm
from lastrites.evidence.layout import private_folder
from lastrites.evidence.run import LOCK
from lastrites.rehearsal.cleanup import Cleanup, CleanupSigner
from lastrites.rehearsal.cleanup_result import CleanupSummary
from lastrites.rehearsal.people import Enrolled, throwaway_cast
from lastrites.target.aws import Aws
from lastrites.target.base import VaultAccess
from lastrites.target.disposable.admission import NOTHING_WRITTEN, admit
from lastrites.target.disposable.call_guard import CallGuard
from lastrites.target.disposable.journal import CleanupResult, Journal, Released
from lastrites.target.vault import vault_for


def readmit(journal: Journal, config: TargetConfig) -> Aws:
    """Returns clients for the journal's account, with the drill's admission checks and call guard."""
    header = journal.header
    if config.kind == "account" and config.account_id != header.account_id:
        raise UsageError(
            f"that run was in account {header.account_id}, and this config pins {config.account_id}",
            hint=f"{NOTHING_WRITTEN} Give the config that the drill had.",
        )
    aws = admit(replace(config, kind="account", account_id=header.account_id, regions=header.regions))
    return CallGuard(aws, journal, config.patience_seconds).install()


def clean_up_later(
    aws: Aws,
    journal: Journal,
    config: Config,
    config_file: Path | None,
    *,
    release: bool,
    watch: Callable[[CleanupResult], None] | None,
    sealer: CleanupSigner | None = None,
) -> CleanupSummary:
    """Cleans up after a run that has ended. With `release`, also removes what was kept for `confirm`."""
    _require_ended(journal.run)
    sealer = sealer or _sealer(journal, config)
    if release and not journal.is_released:
        journal.add(Released())
    vault: VaultAccess | None = None
    with suppress(UsageError):  # with no token, a mount is reported as left, and the rest still goes
        vault = vault_for(config.vault) if config.vault.mode == "server" else None
    worm = saved_worm(journal.run)  # the one bucket whose retention was accepted for this run
    return Cleanup(aws, vault, journal, sealer, worm, config_file).run(watch)


def _require_ended(run: Path) -> None:
    """Raises UsageError if the run still holds its lock."""
    if (lock := private_folder(run) / LOCK).exists():
        try:
            with filelock.FileLock(lock, mode=0o600, blocking=False):
                return
        except filelock.Timeout as error:
            hint = "It cleans up by itself, after Ctrl-C too."
            raise UsageError(f"run {run.name} is still going", hint=hint) from error


def _sealer(journal: Journal, config: Config) -> CleanupSigner:
    """Returns the enrolled runner for an attended run that has one, and otherwise a throwaway key."""
    if journal.header.attended and config.evidence.runner_key:
        enrolled = Enrolled.load(config, game_day=False)
        return CleanupSigner(enrolled.runner, enrolled.trust, throwaway=False)
    cast = throwaway_cast()
    return CleanupSigner(cast.runner, cast.trust, throwaway=True)
