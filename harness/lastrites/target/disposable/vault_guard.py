"""Guards an existing Vault server, so that a run writes only in the mounts that it made."""

import re
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from lastrites.target.base import VaultAccess
from lastrites.target.disposable.call_guard import CallGuard
from lastrites.target.disposable.journal import CreatedResource
from lastrites.target.disposable.resources import Mount, vault_place

MOUNTS = "sys/mounts/"
# A team's controller is lent a token and a policy, which its scenario takes back.
LENDING = re.compile(r"sys/policies/acl/lastrites-subject-\w+|auth/token/(create|revoke-accessor)")


@dataclass
class GuardedVault:
    """Wraps a Vault, so that its clients check each write against the journal before they send it."""

    inner: VaultAccess
    guard: CallGuard
    token: str
    ours: bool = False

    @property
    def address(self) -> str:
        return self.inner.address

    def sealed(self) -> AbstractContextManager[None]:
        return self.inner.sealed()

    def client(self) -> Any:
        client = self.inner.client()
        send = client.adapter.request

        def request(method: str, url: str, *arguments: Any, **options: Any) -> Any:
            if method.lower() not in ("get", "list", "head"):
                self._check(method.upper(), url.strip("/").removeprefix("v1/"), options.get("json"))
            return send(method, url, *arguments, **options)

        client.adapter.request = request
        return client

    def _check(self, method: str, path: str, body: Any) -> None:
        if LENDING.fullmatch(path):
            return
        guard, place, call = self.guard, vault_place(self.inner), f"Vault's {method}"
        name, _, rest = path.removeprefix(MOUNTS).partition("/")
        if path.startswith(MOUNTS) and not rest and method != "DELETE" and body:
            mount = Mount(self.inner.client(), name)
            entry = CreatedResource(kind="mount", place=place, name=name, case=guard.case)
            guard.record(call, entry, lambda: mount.tags() is not None)
            body["description"] = Mount.description(guard.journal.header.run_id)
        elif ".." in rest or not guard.journal.has("mount", place, name):
            guard.refuse(call, "this run did not create that mount")
