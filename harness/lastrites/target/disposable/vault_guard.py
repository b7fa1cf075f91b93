"""The same fence around a Vault that is somebody's real one: a run writes only in mounts that it made."""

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
    inner: VaultAccess
    fence: CallGuard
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
        fence, place, call = self.fence, vault_place(self.inner), f"Vault's {method}"
        name, _, rest = path.removeprefix(MOUNTS).partition("/")
        if path.startswith(MOUNTS) and not rest and method != "DELETE" and body:
            mount = Mount(self.inner.client(), name)
            fence.record(
                call, CreatedResource("mount", place, name, fence.case), lambda: mount.tags() is not None
            )
            body["description"] = Mount.description(fence.journal.opening.run_id)
        elif ".." in rest or not fence.journal.has("mount", place, name):
            fence.refuse(call, "this run did not create that mount")
