"""A destroy by OpenTofu or Terraform. Its invariants:

1. A plan's digest is that of its saved file. The file is read once, and those bytes are hashed, put to the
   gate and applied, from an anonymous temporary file.
2. The gate runs when a plan is made, and again when it is applied.
3. A plan is applied only to the state that it was made from.
4. The state forgets a resource only when its provider has found it gone.
5. A destroy leaves the tenant's keys, what is retained, and what these depend on. Its plan lists each of them
   as `keep`, and every other resource in the state as a deletion.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from lastrites.atomic_write import write_atomically
from lastrites.config.workspace import Workspace
from lastrites.controller.policy import require_policy_allows, select_for_destroy
from lastrites.controller.tofu_cli import Tofu
from lastrites.controller.tofu_plan import (
    ResourceChange,
    ShownPlan,
    TofuState,
    read,
    redacted_changes,
    redactor_for,
)
from lastrites.controller.tofu_redaction import Redactor
from lastrites.controller.tofu_selection import Selection
from lastrites.errors import RefusedError, UnavailableError
from lastrites.model.messages import Plan, PlanKind, PlannedChange
from lastrites.model.tenant import Tenant
from lastrites.records import sha256_hex

MODES = {"destroy": ("-destroy",), "change": (), "reconcile": ("-refresh-only",)}
PLAN_AGAIN = "Plan again, and have the new plan approved."
NOTHING_LEFT_OUT = Selection((), (), ())  # for a plan that is not a destroy


class TofuDestroyer:
    """Plans and applies changes to one workspace, and keeps the plan files in the private folder."""

    def __init__(self, workspace: Workspace, private: Path, environment: Mapping[str, str]) -> None:
        self._workspace = workspace
        self._environment = environment
        self._tofu = Tofu(workspace, private / "plans", environment)
        self._shown: dict[str, bytes] = {}  # by a plan's digest, since `show` starts every provider

    def plan_file(self, plan: Plan) -> Path:
        return self._tofu.folder / f"{plan.digest}.tfplan"

    def preview(self, tenant: Tenant) -> tuple[PlannedChange, ...]:
        """Lists what a destroy would delete and keep, from the state alone.

        It takes no lock and asks no provider. It has no run, so its log is in a temporary folder, which stays
        only if the program fails.
        """
        tofu = Tofu(self._workspace, Path(tempfile.mkdtemp(prefix="lastrites-preview-")), self._environment)
        has_failed = False
        try:
            selection = self._select(tenant, _pull_state(tofu), tofu)
        except UnavailableError:
            has_failed = tofu.log.exists()
            raise
        finally:
            if not has_failed:
                shutil.rmtree(tofu.folder)
        deletions = [each.planned_to("delete") for each in selection.deleted]
        return redacted_changes([*deletions, *selection.left_out], tenant)

    def plan(self, tenant: Tenant, kind: PlanKind) -> Plan:
        state = _pull_state(self._tofu)
        selection = self._select(tenant, state, self._tofu) if kind == "destroy" else NOTHING_LEFT_OUT
        made = self._tofu.folder / "new.tfplan"
        variables = (f"-var-file={path}" for path in self._workspace.var_files)
        self._tofu.run("plan", "-no-color", *MODES[kind], *selection.options, *variables, f"-out={made}")
        content = made.read_bytes()
        made.unlink()
        shown = self._checked_plan(content, kind, tenant, selection)
        if kind == "destroy":
            self._require_reconciled(shown, selection)
        changes = redacted_changes(
            _listed(shown, kind, selection), tenant, "forget" if kind == "reconcile" else None
        )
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
        state = _pull_state(self._tofu)
        if state.version != plan.state:  # 3
            raise RefusedError("stale-plan", "the state has changed since the plan was made", hint=PLAN_AGAIN)
        selection = self._select(tenant, state, self._tofu) if plan.kind == "destroy" else NOTHING_LEFT_OUT
        shown = self._checked_plan(content, plan.kind, tenant, selection)
        if shown.omitted_addresses(each.address for each in selection.deleted):  # 5
            raise RefusedError("stale-plan", "the plan leaves what is no longer retained", hint=PLAN_AGAIN)
        with self._anonymous_file(content) as file:
            yield lambda: self._apply(file, shown, plan.kind)

    def is_applied(self, tenant: Tenant, plan: Plan) -> bool:
        state = _pull_state(self._tofu)
        same_lineage = state.version.rpartition("/")[0] == (plan.state or "").rpartition("/")[0]
        if plan.kind == "change":
            return same_lineage and state.version != plan.state and self._has_nothing_to_change(tenant)
        return plan.kind == "destroy" and same_lineage and self._has_only_what_stays(tenant, state, plan)

    def _has_only_what_stays(self, tenant: Tenant, state: TofuState, plan: Plan) -> bool:
        # The count, since more may have been retained after the plan was made.
        if len(state.entries()) > sum(change.action == "keep" for change in plan.changes):
            return False
        try:
            return not self._select(tenant, state, self._tofu).deleted
        except RefusedError:
            return False

    def _select(self, tenant: Tenant, state: TofuState, tofu: Tofu) -> Selection:
        return select_for_destroy(state.entries(), tenant, self._workspace, tofu.note)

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

    def _checked_plan(
        self, content: bytes, kind: PlanKind, tenant: Tenant, selection: Selection
    ) -> ShownPlan:
        """Parses a plan file, and raises RefusedError unless the policies allow it."""
        if (digest := sha256_hex(content)) not in self._shown:
            with self._anonymous_file(content) as file:
                self._shown[digest] = self._tofu.run("show", "-json", plan=file, capture=True)
        printed = self._shown[digest]
        shown = read(printed, ShownPlan, "no-plan")
        redactor = redactor_for(_listed(shown, kind, selection))
        self._tofu.note(redactor.legend)
        if kind != "reconcile":  # 2: a reconcile plan is never applied
            require_policy_allows(
                read(printed, dict[str, Any], "no-plan"), kind, tenant, self._workspace, redactor
            )
        return shown

    def _require_reconciled(self, shown: ShownPlan, selection: Selection) -> None:
        if gone := shown.omitted_addresses(each.address for each in selection.deleted):
            redactor = Redactor(gone)
            self._tofu.note(redactor.legend)
            raise RefusedError(
                "unreconciled",
                f"deleted outside the workspace: {', '.join(map(redactor.address, gone))}",
                hint="Reconcile the state, with a note of who deleted it and why.",
            )

    @contextmanager
    def _anonymous_file(self, content: bytes) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile(dir=self._tofu.folder) as file:
            file.write(content)
            yield file


def _pull_state(tofu: Tofu) -> TofuState:
    """Pulls the state, and raises RefusedError if it has never held anything.

    With no state at all, as under a wrong backend, every destroy would succeed.
    """
    _require_workspace(tofu)
    state = read(tofu.run("state", "pull", capture=True), TofuState, "no-state")
    if not state.lineage or (state.serial <= 1 and not state.entries()):
        raise RefusedError("no-state", f"workspace {tofu.workspace.name!r} has never held anything")
    return state


def _require_workspace(tofu: Tofu) -> None:
    """Raises RefusedError unless the backend lists the workspace, since even `state pull` would create it."""
    name = tofu.workspace.name
    if name == "default":  # which always exists, even in a backend that cannot list workspaces
        return
    listed = tofu.run("workspace", "list", capture=True).decode(errors="replace")
    if name not in (line.removeprefix("*").strip() for line in listed.splitlines()):
        hint = "Give `tenant.workspace.name` as `workspace list` shows it, and check the backend."
        raise RefusedError("no-state", f"the backend has no workspace {name!r}", hint=hint)


def _listed(shown: ShownPlan, kind: PlanKind, selection: Selection) -> list[ResourceChange]:
    """Lists what the plan does, and then what it really leaves."""
    left = set(shown.omitted_addresses(each.address for each in selection.staying))
    return [*shown.listed_as(kind), *(each for each in selection.left_out if each.address in left)]
