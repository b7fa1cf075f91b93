"""Where a run happens, and who takes part. This module must stay quick to import."""

import os
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from lastrites.config.schema import Config
from lastrites.errors import UsageError
from lastrites.target.sandbox import Sandbox

if TYPE_CHECKING:
    from lastrites.approval.signatory import Cast, Signatory
    from lastrites.evidence.finish import Finished
    from lastrites.evidence.worm import Worm
    from lastrites.model.trust import Trust
    from lastrites.plugin.state import Proceedings, Trace
    from lastrites.rehearsal.cleanup_result import Aftercare
    from lastrites.suite.plan import Plan
    from lastrites.target.base import Target

# Vault's command goes to an agent or a proxy in preference to VAULT_ADDR.
DIVERTED = ("AWS_", "VAULT_AGENT_ADDR", "VAULT_PROXY_ADDR", "VAULT_HTTP_PROXY")


class Signing(NamedTuple):
    runner: "Signatory"
    trust: "Trust"
    trust_file: Path


class Stage:
    """The sandbox. Entering returns at once, while it starts; the first use of `target` waits for it."""

    def __init__(self, config: Config) -> None:
        if config.target.kind != "sandbox":
            raise UsageError("this runs only in the sandbox", hint='Set `kind = "sandbox"` under `[target]`.')
        self.config = config
        self._sandbox = Sandbox(config)

    def __enter__(self) -> Self:
        self._sandbox.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._sandbox.stop()

    def prepare(self, plan: "Plan") -> None:
        """Before anything is written."""

    def begin(self, proceedings: "Proceedings") -> None:
        """The run has its id, and no scenario has started."""

    def begin_scenario(self, trace: "Trace") -> None:
        """Before its fixtures."""

    def signing(self, proceedings: "Proceedings") -> Signing:
        from lastrites.evidence.finish import publish_throwaway_trust

        runner, trust = self.cast.runner, self.cast.trust
        return Signing(runner, trust, publish_throwaway_trust(proceedings.run, trust, runner))

    def after_sealing(self, done: "Finished", signing: Signing) -> "Aftercare | None":
        """A sandbox leaves nothing behind."""
        return None

    def cast_for(self, trace: "Trace") -> "Cast":
        return self.cast

    @cached_property
    def target(self) -> "Target":
        return self._sandbox.target()

    @cached_property
    def cast(self) -> "Cast":
        from lastrites.approval.signatory import Cast

        return Cast.throwaway()

    @cached_property
    def worm(self) -> "Worm | None":
        """Never the configured bucket: a lock there could not be undone, for evidence of a sandbox."""
        from lastrites.evidence.worm import Worm

        return Worm.in_sandbox(self.target.aws)

    def importing_steps(self, *, own: bool) -> AbstractContextManager[None]:
        """A client that is made at import lasts for the run, and must never have the shell's credentials."""
        from lastrites.target.ambient import no_target

        if not own:
            return no_target()  # which need not wait for the sandbox
        self.divert_ambient_clients()
        return nullcontext()

    def divert_ambient_clients(self) -> None:
        """A team's step that makes its own client, or runs the AWS CLI, then reaches the sandbox too."""
        sandbox = self._sandbox.environment()
        for name in [name for name in os.environ if name.startswith(DIVERTED)]:
            del os.environ[name]
        os.environ.update(sandbox, AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        os.environ["no_proxy"] = ",".join(filter(None, (direct, "127.0.0.1"))) if direct != "*" else direct

    def secrets(self) -> list[str]:
        keys = self.target.aws.credentials()
        return [secret for secret in (self.target.vault.token, keys.secret_key, keys.token) if secret]
