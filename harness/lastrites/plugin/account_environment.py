"""A run in a disposable account. Making this stage is what admits the account."""

from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from msgspec.structs import replace

from lastrites.approval.signatory import Cast
from lastrites.cli.output.marks import line
from lastrites.cli.terminal import echo
from lastrites.config.schema import Config
from lastrites.errors import InvalidError, LastritesError, UnavailableError
from lastrites.evidence.finish import Finished, publish_throwaway_trust
from lastrites.evidence.statement_rules import is_confirmable
from lastrites.evidence.worm import Worm
from lastrites.model.trust import Trust
from lastrites.plugin.environment import Signing, Stage
from lastrites.plugin.heartbeat import Heartbeat
from lastrites.plugin.interrupts import carry_on, on_interrupt
from lastrites.rehearsal.cleanup import Cleanup, Sealer, command, show_fate
from lastrites.rehearsal.cleanup_result import Aftercare, Cleaned
from lastrites.rehearsal.evidence_bucket import check_bucket, require_consent
from lastrites.rehearsal.people import Enrolled, throwaway_cast
from lastrites.target.account import target_summary
from lastrites.target.aws import AWS_ERRORS
from lastrites.target.base import Target, VaultAccess
from lastrites.target.disposable.admission import admit
from lastrites.target.disposable.ambient import AmbientClients
from lastrites.target.disposable.call_guard import CallGuard
from lastrites.target.disposable.journal import Journal, Opening
from lastrites.target.disposable.vault_guard import GuardedVault
from lastrites.target.vault import Vault, vault_for
from lastrites.text import display_path
from lastrites.witness.verdict import final_date

if TYPE_CHECKING:
    from lastrites.plugin.state import Proceedings, Trace
    from lastrites.suite.plan import Plan

GAME_DAY = "crypto-shred"
UNATTENDED = "Unattended: every request, approval and signature is by a throwaway key, not by a person."
GUARDS = "Only the game day has people in it. This scenario's papers are signed by throwaway keys."


class Asked(NamedTuple):
    """What the command line adds to the config."""

    config_file: Path | None
    unattended: bool = False
    accepted_retention: int | None = None


class AccountStage(Stage):
    """It serves one run."""

    _vault: Vault
    _fence: CallGuard

    def __init__(self, config: Config, asked: Asked) -> None:
        self._aws = admit(config.target)
        self.config = config
        self._asked = asked
        self._account_id = str(config.target.account_id)
        self._worm = Worm.configured(config.evidence)
        self._enrolled: Enrolled | None = None
        self._ambient = AmbientClients(self._aws)
        self._has_own_steps = False
        self._cleaned = False
        self._exit = ExitStack()
        self._scenarios = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scenarios.close()
        self._exit.close()

    def prepare(self, plan: "Plan") -> None:
        """Whatever can be refused, or needs a person, comes now and not after an hour's run."""
        self._vault = vault_for(self.config.vault)
        now = check_bucket(self._worm, self._account_id) if self._worm else None
        drills = {drill.name for drill in plan.drills}
        if self._asked.unattended:
            echo(UNATTENDED, style="yellow")
        else:
            self._enrolled = Enrolled.load(self.config, game_day=GAME_DAY in drills)
            if others := sorted(drills - {GAME_DAY}):
                echo(f"In {', '.join(others)}, papers are signed by throwaway keys.", style="yellow")
        if now:
            require_consent(self.config.evidence, now, self._asked.accepted_retention)
        else:
            echo("`[evidence]` names no WORM bucket, so the evidence stays on this disk.", style="yellow")
        self._exit.callback(self._vault.stop)
        self._vault.start()

    def importing_steps(self, *, own: bool) -> AbstractContextManager[None]:
        self._has_own_steps = own
        return self._ambient.importing()

    def begin(self, proceedings: "Proceedings") -> None:
        run, settings = proceedings.run, self.config.target
        opening = Opening(1, run.id, self._account_id, settings.regions, attended=bool(self._enrolled))
        journal = Journal.begin(run.directory.parent, opening)
        self._fence = CallGuard(self._aws, journal, settings.patience_seconds, proceedings.doubt)
        Heartbeat().listen_to(self._aws)
        self._aws = self._fence.put_up()
        self._ambient.fence = self._fence
        self._exit.callback(self._clean_up_unsealed)
        if self._has_own_steps:
            self._scenarios.enter_context(self._ambient.confined())

    def begin_scenario(self, trace: "Trace") -> None:
        self._fence.case = trace.record.name

    @cached_property
    def target(self) -> Target:
        settings, vault = self.config.target, self._vault
        fenced: VaultAccess = vault if vault.ours else GuardedVault(vault, self._fence, vault.token)
        backend = target_summary(self._aws, self._account_id, settings.regions).backend
        where = (self._account_id, settings.regions)
        return Target("account", backend, *where, self._aws, fenced, None, settings.patience_seconds)

    @cached_property
    def cast(self) -> Cast:
        return throwaway_cast()

    def cast_for(self, trace: "Trace") -> Cast:
        if trace.promised.drill == GAME_DAY and self._enrolled and (people := self._enrolled.cast()):
            return people
        trace.record.write("note", detail=GUARDS if self._enrolled else UNATTENDED)
        return self.cast

    @cached_property
    def worm(self) -> Worm | None:
        return self._worm

    def secrets(self) -> list[str]:
        """Credentials that can no longer be renewed must not stop the sealing."""
        with suppress(*AWS_ERRORS, RuntimeError):
            keys = self._aws.credentials()
            return list(filter(None, (self._vault.token, keys.secret_key, keys.token)))
        return [self._vault.token]

    def signing(self, proceedings: "Proceedings") -> Signing:
        self._scenarios.close()
        for secret in self.secrets():  # they may have been renewed
            proceedings.run.keep_secret(secret)
        enrolled, trust_file = self._enrolled, self.config.evidence.trust
        if not (enrolled and trust_file):
            return super().signing(proceedings)
        # `verify` checks the papers only of a case that reached a verdict.
        if not any(case.observed and case.drill != GAME_DAY for case in proceedings.cases()):
            return Signing(enrolled.runner, enrolled.trust, trust_file)
        both: Trust = replace(enrolled.trust, people=(*enrolled.trust.people, *self.cast.trust.people))
        return Signing(enrolled.runner, both, publish_throwaway_trust(proceedings.run, both, enrolled.runner))

    def after_sealing(self, done: Finished, signing: Signing) -> Aftercare:
        cleaned = None
        try:
            cleaned = self._clean_up()
        except (LastritesError, OSError) as error:
            done.problems.append(InvalidError(f"clean-up did not finish: {error}", hint=self._again()))
        if cleaned and (left := cleaned.count("left")):
            message = f"clean-up left {left} of the run's resources behind"
            done.problems.append(InvalidError(message, hint=self._again()))
        done.problems += map(UnavailableError, cleaned.problems if cleaned else ())
        facts = done.verified.cases.values() if done.verified else ()
        waiting = [each for each in facts if is_confirmable(each.case, each.done) and each.scheduling]
        dates = [date for each in waiting if each.scheduling and (date := final_date(each.scheduling.keys))]
        trust = ("--trust", display_path(signing.trust_file))
        confirm = command("confirm", done.bundle, *trust, config_file=self._asked.config_file)
        cosign = command("cosign", done.bundle, *trust, "--key", "THEIR_KEY", "--witness", config_file=None)
        return Aftercare(
            unattended=self._enrolled is None,
            cleaned=cleaned,
            cosign=cosign if self._enrolled and any(each.case.observed for each in facts) else None,
            confirm=confirm if waiting and (cleaned is None or cleaned.count("kept")) else None,
            confirm_after=max(dates, default=None),
        )

    def _again(self) -> str:
        again = command("cleanup", self._fence.journal.run, config_file=self._asked.config_file)
        return f"To finish it: {again}"

    def _clean_up(self) -> Cleaned:
        self._cleaned = True
        people = self._enrolled or self.cast
        sealer = Sealer(people.runner, people.trust, throwaway=self._enrolled is None)
        line()
        line(("Cleaning up", "bold"))
        journal, config_file = self._fence.journal, self._asked.config_file
        return Cleanup(self._aws, self._vault, journal, sealer, self._worm, config_file).carry_out(show_fate)

    def _clean_up_unsealed(self) -> None:
        """The sealing failed, and its error is on its way to the user."""
        if not self._cleaned:
            with on_interrupt(carry_on), suppress(LastritesError, OSError):
                self._clean_up()
            line(self._again())
