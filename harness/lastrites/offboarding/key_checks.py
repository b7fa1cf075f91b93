"""Checks, without changing anything, that the keys can be probed. `doctor`, the preview and `--apply` do."""

from collections.abc import Iterator, Sequence

from lastrites.config.offboarding import TenantConfig
from lastrites.config.vault import VaultConfig
from lastrites.errors import InvalidError, LastritesError, UnavailableError
from lastrites.model.observations import Canary
from lastrites.model.tenant import Tenant, TransitKey
from lastrites.offboarding.console import Line
from lastrites.offboarding.session import Session
from lastrites.runbook.canary_contexts import refuse_leaky_canaries
from lastrites.runbook.steps.shred import wait_if_customer_was_early
from lastrites.target.aws import Aws
from lastrites.target.vault import vault_for
from lastrites.witness.canaries import keys_without_canary, make_canaries
from lastrites.witness.keys import describe_keys
from lastrites.witness.transit import UNSUITABLE_KEY, describe_transit_key


def require_keys_can_be_probed(session: Session) -> None:
    """Raises what would otherwise stop the first survey, by when the customer has been cut off."""
    view, tenant = session.view, session.tenant
    if tenant.shredded_by == "customer" and not (view.instructions or view.shredded):
        wait_if_customer_was_early(tenant, describe_keys(session.aws, session.resolved.key_arns))
    if view.last("survey") or view.last("baseline"):
        return
    try_canaries(session.aws, session.tenant, session.config, session.resolved.key_arns)
    if session.tenant.transit:
        require_transit_key(session.resolved.file.vault, session.tenant.transit)


def try_canaries(
    aws: Aws, tenant: Tenant, config: TenantConfig, key_arns: Sequence[str]
) -> tuple[Canary, ...]:
    """Returns the canaries that a baseline would make, without ciphertexts, or raises why it could not."""
    canaries = make_canaries(aws, tenant, key_arns, dry_run=True)
    refuse_leaky_canaries(canaries, (role.external_id for role in config.roles))
    return canaries


def describe_canaries(key_arns: Sequence[str], canaries: Sequence[Canary]) -> Iterator[Line]:
    """Describes each key whose canary has an encryption context, or that can have none."""
    for canary in canaries:
        if canary.context:
            pairs = ", ".join(f"{name}={value}" for name, value in canary.context.items())
            yield Line(f"  probe   {canary.key_arn} with the encryption context {pairs}")
    for arn in keys_without_canary(key_arns, canaries):
        yield Line(
            f"  {arn} can have no canary, since its policy demands kms:ViaService. Its proof will be its "
            "state in KMS, the trail, and the probes of any objects and snapshots that remain.",
            "warning",
        )


def require_transit_key(config: VaultConfig, key: TransitKey) -> None:
    try:
        vault = vault_for(config)
    except LastritesError as error:
        raise UnavailableError(f"{key.address} was not looked for, since {error}") from error
    seen, _ = describe_transit_key(vault.client(), key, None)
    if seen.unreachable:
        hint = "Check the address under `[vault]`, the token, and that Vault is unsealed."
        raise UnavailableError(f"Vault did not show {key.address}: {seen.error}", hint=hint)
    if seen.error == UNSUITABLE_KEY:
        hint = "Name a key of a type that encrypts, such as aes256-gcm96, under `transit`."
        raise InvalidError(f"{key.address} cannot encrypt and decrypt", hint=hint)
    if seen.error:
        raise InvalidError(f"{key.address} does not exist", hint="Check `mount` and `name` under `transit`.")
