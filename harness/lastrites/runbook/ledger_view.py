"""Where an offboarding stands, read from its rows. No I/O, so a resumed run sees what a live one does."""

from collections.abc import Sequence
from dataclasses import dataclass

from lastrites.evidence.statement_rules import SHREDDED
from lastrites.model.observations import Verdict
from lastrites.model.rows import Result, Row

# The part of the tenant's file that a step was done from.
DONE_FROM = {"prerequisites": "contract", "export": "export", "export-receipt": "export"}
OVERTAKEN = "overtaken"  # the reason on a row that takes back a step, which must then be done again
# Refusals after which the same approval may be offered again.
PASSING = ("halted", "halt-unreadable", "busy", "no-step-up", "stale-step-up", "wrong-step-up")
ENDS_A_REVIEW = ("amend", "abort", "baseline", "destroy-plan", "change-plan", "reconcile")


@dataclass(frozen=True)
class LedgerView:
    rows: Sequence[Row]

    def last(self, step: str, result: Result | None = "done", *, after: int = -1) -> Row | None:
        """With `result` None, a row of any result."""
        later = (row for row in reversed(self.rows) if row.seq > after)
        return next((row for row in later if row.step == step and result in (None, row.result)), None)

    def seq(self, *steps: str, result: Result | None = "done") -> int:
        return max((row.seq for step in steps if (row := self.last(step, result))), default=-1)

    def done(self, step: str) -> Row | None:
        """An undo counts from its intent, since the step cannot be relied on after that."""
        voided = (
            row.seq
            for row in self.rows
            if (row.step, row.detail) == ("undo", step)
            or (row.step, row.reason) == (step, OVERTAKEN)
            or (row.step == "amend" and DONE_FROM.get(step) in str(row.detail).split(", "))
        )
        return self.last(step, after=max(voided, default=-1))

    @property
    def aborted(self) -> bool:
        return self.seq("abort", result=None) > self.seq("attempt")

    @property
    def verdict(self) -> Verdict | None:
        """None once anything has been done or seen that it does not take in."""
        seen = self.seq("attempt", "baseline", "crypto-shred", "scheduling")
        row = self.last("verdict", after=max(seen, self.seq("probe", result=None)))
        return row.verdict if row else None

    @property
    def shredded(self) -> bool:
        return bool(self.done("crypto-shred")) and not self.aborted

    @property
    def looked_back(self) -> bool:
        row = self.last("post-checks", None, after=self.seq("crypto-shred", "churned"))
        return row is not None and row.result == "done"

    @property
    def proved(self) -> bool:
        return self.shredded and self.verdict in SHREDDED and self.looked_back

    def applied_after(self, seq: int) -> bool:
        """Whether any part of a plan may have been applied since that row, here or elsewhere."""
        later = (row for row in self.rows if row.seq > seq and row.step in ("change", "destroy"))
        return any(row.result != "refused" for row in later)

    def last_try(self, step: str) -> tuple[Row | None, Row | None]:
        """This attempt's latest intent for the step, and the latest outcome of that intent."""
        if (intent := self.last(step, "intent", after=self.seq("attempt"))) is None:
            return None, None
        return intent, self.last(step, None, after=intent.seq)

    def open_request(self) -> Row | None:
        """The latest request, unless it is spent, refused for good, or for what is no longer under review."""
        request = self.last("request", after=self.seq(*ENDS_A_REVIEW, result=None))
        if request is None:
            return None
        for row in self.rows:
            if row.approval_request_id != request.approval_request_id or row.step in ("request", "approve"):
                continue
            applied = row.step in ("change", "destroy") and row.result in ("done", "failed")
            if applied or (row.result == "refused" and row.reason not in PASSING):
                return None
        return request
