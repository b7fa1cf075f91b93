"""Keeps secrets and the names of objects out of the canaries' encryption contexts, which reach WORM."""

from collections.abc import Iterable, Mapping

from lastrites.errors import UsageError
from lastrites.evidence.signed_text import leak_in
from lastrites.model.observations import Canary


def refuse_leaky_context(
    context: Mapping[str, str], what: str, external_ids: Iterable[str | None] = ()
) -> None:
    """Raises UsageError, which names `what` and does not quote it, if the context must not be recorded."""
    text = "\n".join(f"{name} {value}" for name, value in context.items())
    if leak := leak_in(text, external_ids):
        raise UsageError(
            f"{what} holds {leak}",
            hint="A canary's context is kept in the evidence for good. Give other pairs that the key's "
            "policy accepts under `[tenant.encryption_context]`.",
        )


def refuse_leaky_canaries(canaries: Iterable[Canary], external_ids: Iterable[str | None] = ()) -> None:
    external_ids = tuple(external_ids)
    for canary in canaries:
        refuse_leaky_context(canary.context, f"the encryption context for {canary.key_arn}", external_ids)
