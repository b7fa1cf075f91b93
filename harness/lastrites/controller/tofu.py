"""A destroy by OpenTofu or Terraform. Its invariants:

1. A plan's digest is that of its saved file. The file is read once, and those bytes are hashed, put to the
   gate and applied, from an anonymous temporary file.
2. The gate runs when a plan is made, and again when it is applied.
3. A plan is applied only to the state that it was made from.
4. The state forgets a resource only when its provider has found it gone.
"""

import shlex
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from lastrites.atomic_write import write_atomically
from lastrites.config.workspace import Workspace
from lastrites.controller.policy import require_policy_allows
from lastrites.controller.tofu_cli import Tofu
from lastrites.controller.tofu_plan import ShownPlan, TofuState, read, redacted_changes, redactor_for
from lastrites.controller.tofu_redaction import Redactor
from lastrites.errors import RefusedError
from lastrites.model.messages import Plan, PlanKind, PlannedChange
from lastrites.model.tenant import Tenant
from lastrites.records import sha256_hex

MODES = {"destroy": ("-destroy",), "change": (), "reconcile": ("-refresh-only",)}
PLAN_AGAIN = "Plan again, and have the new plan approved."


class TofuDestroyer:
    """Plans and applies changes to one workspace, and keeps the plan files in the private folder."""

    def __init__(self, workspace: Workspace, private: Path, environment: Mapping[str, str]) -> None:
        self._workspace = workspace
        self._tofu = Tofu(workspace, private / "plans", environment)
        self._shown: dict[str, bytes] = {}  # by a plan's digest, since `show` starts every provider

    def plan_file(self, plan: Plan) -> Path:
        return self._tofu.folder / f"{plan.digest}.tfplan"

    def preview(self) -> tuple[PlannedChange, ...]:
        """Lists everything in the state as a deletion.

        It takes no lock, asks no provider and runs no policy.
        """
        return redacted_changes(self._state().deletions())

    def plan(self, tenant: Tenant, kind: PlanKind) -> Plan:
        state = self._state()
        made = self._tofu.folder / "new.tfplan"
        variables = (f"-var-file={path}" for path in self._workspace.var_files)
        self._tofu.run("plan", "-no-color", *MODES[kind], *variables, f"-out={made}")
        content = made.read_bytes()
        made.unlink()
        shown = self._checked_plan(content, kind, tenant)
        if kind == "destroy":
            self._require_reconciled(shown)
        changes = redacted_changes(shown.listed_as(kind), "forget" if kind == "reconcile" else None)
        plan = Plan(digest=sha256_hex(content), changes=changes, kind=kind, state=state.version)
        write_atomically(self.plan_file(plan), content, scratch=self._tofu.folder, mode=0o600)
        return plan

    @contextmanager
    def checked(self, tenant: Tenant, plan: Plan) -> Iterator[Callable[[], None]]:
        try:
            content = self.plan_file(plan).read_bytes()
        except OSError as error:
            message = f"{self.plan_file(plan)} cannot be read: {error.strerror}"
            raise RefusedError("no-plan", message, hint=PLAN_AGAIN) from error
        if sha256_hex(content) != plan.digest:  # 1
            raise RefusedError(
                "swapped-plan", "the plan file is not the one that was reviewed", hint=PLAN_AGAIN
            )
        if self._state().version != plan.state:  # 3
            raise RefusedError("stale-plan", "the state has changed since the plan was made", hint=PLAN_AGAIN)
        shown = self._checked_plan(content, plan.kind, tenant)
        with self._anonymous_file(content) as file:
            yield lambda: self._apply(file, shown, plan.kind)

    def is_applied(self, tenant: Tenant, plan: Plan) -> bool:
        state = self._state()
        same_lineage = state.version.rpartition("/")[0] == (plan.state or "").rpartition("/")[0]
        if plan.kind == "change":
            return same_lineage and state.version != plan.state and self._has_nothing_to_change(tenant)
        return plan.kind == "destroy" and same_lineage and state.is_empty

    def _has_nothing_to_change(self, tenant: Tenant) -> bool:
        try:
            return not self.plan(tenant, "change").changes
        except RefusedError:
            return False

    def _apply(self, file: IO[bytes], shown: ShownPlan, kind: PlanKind) -> None:
        if kind == "reconcile":  # 4
            self._tofu.run("state", "rm", *(each.address for each in shown.deleted_externally))
        else:
            self._tofu.run("apply", "-no-color", plan=file)

    def _checked_plan(self, content: bytes, kind: PlanKind, tenant: Tenant) -> ShownPlan:
        """Parses a plan file, and raises RefusedError unless the policies allow it."""
        if (digest := sha256_hex(content)) not in self._shown:
            with self._anonymous_file(content) as file:
                self._shown[digest] = self._tofu.run("show", "-json", plan=file, capture=True)
        printed = self._shown[digest]
        shown = read(printed, ShownPlan, "no-plan")
        self._tofu.note(redactor_for(shown.listed_as(kind)).legend)
        if kind != "reconcile":  # 2: a reconcile plan is never applied
            require_policy_allows(read(printed, dict[str, Any], "no-plan"), kind, tenant, self._workspace)
        return shown

    def _require_reconciled(self, shown: ShownPlan) -> None:
        listed = self._tofu.run("state", "list", capture=True).decode().splitlines()
        if gone := shown.omitted_addresses(listed):
            redactor = Redactor(gone)
            self._tofu.note(redactor.legend)
            raise RefusedError(
                "unreconciled",
                f"deleted outside the workspace: {', '.join(map(redactor.address, gone))}",
                hint="Reconcile the state, with a note of who deleted it and why.",
            )

    def _state(self) -> TofuState:
        """Pulls the state, and raises RefusedError if it has never held anything.

        With no state at all, as under a wrong backend, every destroy would succeed.
        """
        program = shlex.quote(self._workspace.program)
        inspect = f"TF_WORKSPACE={shlex.quote(self._workspace.name)} {program} state list"
        hint = f"Run `{program} init` there. If that has been done, `{inspect}` shows what is wrong."
        state = read(self._tofu.run("state", "pull", capture=True, hint=hint), TofuState, "no-state")
        if not state.lineage or (state.is_empty and state.serial <= 1):
            raise RefusedError("no-state", f"workspace {self._workspace.name!r} has never held anything")
        return state

    @contextmanager
    def _anonymous_file(self, content: bytes) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile(dir=self._tofu.folder) as file:
            file.write(content)
            yield file
