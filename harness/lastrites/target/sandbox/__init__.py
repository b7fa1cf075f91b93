"""Runs the sandbox: corrected moto and a real Vault, on loopback.

Importing this is cheap, so that a command can start the servers before it imports anything heavy.
"""

import logging
import os
import secrets
import socket
import sys
from typing import TYPE_CHECKING, Self

import msgspec

from lastrites.child_process import SupervisedProcess
from lastrites.errors import UnavailableError
from lastrites.target.base import Target
from lastrites.target.sandbox.settings import (
    DEFAULT_ACCOUNT_ID,
    DEFAULT_REGIONS,
    SETTINGS_VARIABLE,
    SandboxSettings,
    root_keys,
)
from lastrites.target.vault import vault_for

if TYPE_CHECKING:
    from lastrites.config.schema import Config

log = logging.getLogger(__name__)

# All that Python needs to start. The rest of the user's environment never reaches the server.
INHERITED = ("PYTHON", "PATH", "HOME", "TMPDIR", "LANG", "LC_", "LD_LIBRARY_PATH", "DYLD_")


class Sandbox:
    """Owns the AWS server and the Vault of one sandbox."""

    def __init__(self, config: "Config") -> None:
        self.vault = vault_for(config.vault)
        self.settings = SandboxSettings(
            token=secrets.token_hex(24),
            account_id=config.target.account_id or DEFAULT_ACCOUNT_ID,
            regions=tuple(dict.fromkeys((*config.target.regions, *DEFAULT_REGIONS))),
        )
        self._server: SupervisedProcess | None = None
        self._target: Target | None = None

    def start(self) -> Self:
        """Starts the servers, without waiting. We open the port, so calls queue until the server loads."""
        if self._server:
            return self
        log.debug("starting the sandbox")
        environment = {name: value for name, value in os.environ.items() if name.startswith(INHERITED)}
        environment[SETTINGS_VARIABLE] = msgspec.json.encode(self.settings).decode()
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
            self.endpoint_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            command = [sys.executable, "-P", "-m", f"{__name__}.server"]
            self._server = SupervisedProcess(command, environment, listener.fileno())
        try:
            self.vault.start()
        except BaseException:
            self.stop()
            raise
        return self

    def target(self) -> Target:
        """Returns the sandbox as a target, once its server answers."""
        self._target = self._target or self.start()._connect()
        return self._target

    def environment(self) -> dict[str, str]:
        """Returns the variables that point another program at the sandbox, but not at its controls."""
        region = self.target().regions[0]
        return {
            "AWS_ENDPOINT_URL": self.endpoint_url,
            **{name.upper(): value for name, value in root_keys(self.settings.account_id).items()},
            "AWS_REGION": region,
            "AWS_DEFAULT_REGION": region,
            "AWS_EC2_METADATA_DISABLED": "true",
            "VAULT_ADDR": self.vault.address,
            "VAULT_TOKEN": self.vault.token,
        }

    def check(self) -> None:
        """Raises UnavailableError if the server has stopped."""
        if self._server and not self._server.running():
            raise UnavailableError(f"the sandbox's server stopped: {self._server.last_line() or 'killed'}")

    def stop(self) -> None:
        if self._server:
            self._server.kill()
        self.vault.stop()
        if self._server:
            self._server.stop()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _connect(self) -> Target:
        from lastrites.target.sandbox.controls import SandboxControls

        controls = SandboxControls(self.endpoint_url, self.settings.token, self.settings.regions[0])
        aws = controls.root_of(self.settings.account_id)
        try:
            backend = controls.send("backend")
        except UnavailableError:
            self.check()
            raise
        log.debug("the sandbox is ready")
        return Target(
            kind="sandbox",
            backend=backend,
            account_id=self.settings.account_id,
            regions=self.settings.regions,
            aws=aws,
            vault=self.vault,
            controls=controls,
        )
