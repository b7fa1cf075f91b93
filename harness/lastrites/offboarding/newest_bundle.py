"""Checks that no later run has gone on from the bundle that is to be confirmed."""

from lastrites.errors import UsageError
from lastrites.evidence.archive import continuations, run_prefix
from lastrites.evidence.layout import private_folder
from lastrites.evidence.verify import VerifiedBundle
from lastrites.evidence.worm import Worm


def require_newest(bundle: VerifiedBundle, worm: Worm | None, *, in_chain: bool) -> None:
    """Raises unless no run has gone on from this bundle. An older one lacks what was found since."""
    if worm is None:
        if private_folder(bundle.folder.root.resolve()).is_dir():  # it points to any later run
            return
        hint = "Add --config FILE, with the offboarding's `bucket` under `[evidence]`."
        raise UsageError("this is a copy, and nothing shows that it is the newest bundle", hint=hint)
    if not in_chain and not worm.histories(run_prefix(bundle, worm)):
        hint = "Give the offboarding's own `bucket` and `prefix` under `[evidence]`."
        raise UsageError(f"this bundle is not in s3://{worm.bucket}, so a later one may be missed", hint=hint)
    own_id = bundle.statement.predicate.run_id
    lineage = {own_id, *(run.run_id for run in bundle.earlier)}
    # The lead's runs sort first. Someone's confirmation of a copy must not stop the lead's own chain.
    for before, command, run_id in sorted(continuations(bundle, worm), key=lambda link: link[1] == "confirm"):
        is_later = command != "confirm" or (before == own_id and not in_chain)
        if is_later and before in lineage and run_id not in lineage:
            hint = f"Confirm that one. It is archived at s3://{worm.bucket}/{worm.prefix_of(run_id)}."
            raise UsageError(f"this is not the newest bundle: the run {run_id} came later", hint=hint)
