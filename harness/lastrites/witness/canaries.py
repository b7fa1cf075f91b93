"""Encrypts canaries, each with an encryption context that its key accepts."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from lastrites.errors import UnavailableError
from lastrites.model.observations import Canary
from lastrites.model.tenant import Tenant
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error, error_code
from lastrites.witness.key_conditions import CANARY_OPERATIONS, KeyConditions
from lastrites.witness.keys import caller_and_time
from lastrites.witness.probes import CANARY_TEXT, CanaryProbe

DENIED = "AccessDeniedException"
MAX_CONTEXTS_TRIED = 8  # each refusal is an event in the customer's trail
SETTING = "`[tenant.encryption_context]`"


class _DeniedError(Exception):
    """KMS denied the operation that is this error's text."""


def make_canaries(
    aws: Aws,
    tenant: Tenant,
    key_arns: Sequence[str],
    earlier: Sequence[Canary] = (),
    *,
    dry_run: bool = False,
) -> tuple[Canary, ...]:
    """Returns a canary for each key and for the control key, but none for a key that only services may use.

    It keeps an `earlier` canary of the tenant's, unless the key's policy has stopped accepting it. With
    `dry_run` KMS only says that it would work, and the canaries have no ciphertext.
    """
    make = partial(make_canary, aws, configured=tenant.encryption_context, dry_run=dry_run)
    kept = {
        c.key_arn: c for c in earlier if not c.control and CanaryProbe.of(c).run(aws, str).error != DENIED
    }
    made = [kept.get(arn) or make(arn) for arn in key_arns]
    control = make(tenant.control.key_arn, control=True)
    if control is None and not (tenant.control.bucket and tenant.control.object):
        raise UnavailableError(
            f"the control key {tenant.control.key_arn} can have no canary: its policy demands kms:ViaService",
            hint="Name an object under that key with `bucket` and `object` in `[tenant.control]`, "
            "or choose another key.",
        )
    return tuple(filter(None, (*made, control)))


def keys_without_canary(key_arns: Sequence[str], canaries: Sequence[Canary]) -> tuple[str, ...]:
    return tuple(arn for arn in key_arns if all(canary.key_arn != arn for canary in canaries))


def make_canary(
    aws: Aws,
    key_arn: str,
    *,
    configured: Mapping[str, str] | None = None,
    control: bool = False,
    dry_run: bool = False,
) -> Canary | None:
    """Returns a canary that decrypts, or None if the key's policy lets only a service use the key for us.

    It tries the `configured` context, and then those that the policy suggests. Any other refusal raises
    UnavailableError.
    """

    def attempt(context: dict[str, str]) -> Canary:
        return Canary(key_arn, _round_trip(aws, key_arn, context, dry_run=dry_run), control, context)

    first = dict(configured or {})
    try:
        return attempt(first)
    except _DeniedError as denial:
        operation = str(denial)
    conditions = _read_conditions(aws, key_arn, operation)
    if conditions.is_service_only:
        return None
    suggested = conditions.contexts(first)
    for context in [each for each in suggested if each != first][:MAX_CONTEXTS_TRIED]:
        with suppress(_DeniedError):
            return attempt(context)
    raise _explain_denial(key_arn, operation, conditions, accepts_a_context=bool(suggested))


def _round_trip(aws: Aws, key_arn: str, context: dict[str, str], *, dry_run: bool) -> bytes:
    """Encrypts the canary text and decrypts it again, since a policy may set conditions on either alone."""
    kms = aws.client_for(key_arn)

    def call(operation: str, method: Callable[..., Any], **parameters: Any) -> Any:
        try:
            return method(KeyId=key_arn, **parameters, **({"EncryptionContext": context} if context else {}))
        except AWS_ERRORS as error:
            if error_code(error) == "DryRunOperationException":
                return None
            if error_code(error) == DENIED:
                raise _DeniedError(operation) from error
            hint = "The key must be an enabled, symmetric encryption key, and KMS must answer."
            raise _no_canary(key_arn, describe_aws_error(error), hint) from error

    if dry_run:
        call("Encrypt", kms.encrypt, Plaintext=CANARY_TEXT, DryRun=True)
        call("Decrypt", kms.decrypt, DryRun=True, DryRunModifiers=["IGNORE_CIPHERTEXT"])
        return b""
    ciphertext: bytes = call("Encrypt", kms.encrypt, Plaintext=CANARY_TEXT)["CiphertextBlob"]
    call("Decrypt", kms.decrypt, CiphertextBlob=ciphertext)
    return ciphertext


def _read_conditions(aws: Aws, key_arn: str, denied: str) -> KeyConditions:
    caller, _ = caller_and_time(aws.for_resource(key_arn))
    try:
        policy = aws.client_for(key_arn).get_key_policy(KeyId=key_arn, PolicyName="default")["Policy"]
        return KeyConditions(key_arn, policy, caller)
    except (*AWS_ERRORS, ValueError) as error:
        why = f"kms:{denied} was denied, and the key's policy could not be read ({describe_aws_error(error)})"
        hint = (
            f"{caller} needs kms:Encrypt and kms:Decrypt on it. If the policy has conditions, allow "
            f"kms:GetKeyPolicy too, or give the encryption context under {SETTING}."
        )
        raise _no_canary(key_arn, why, hint) from error


def _explain_denial(
    key_arn: str, denied: str, conditions: KeyConditions, *, accepts_a_context: bool
) -> UnavailableError:
    """Names the conditions, but not their values, which may be secrets or the names of objects."""
    if missing := [f"kms:{each}" for each in CANARY_OPERATIONS if not conditions.allows(each)]:
        why = f"its policy does not allow us {' or '.join(missing)}"
        return _no_canary(key_arn, why, "Have the key's owner allow kms:Encrypt and kms:Decrypt.")
    if not accepts_a_context:
        why = f"its policy demands an encryption context ({', '.join(conditions.context_keys)})"
        hint = f"Give pairs that meet that condition under {SETTING}. They go into the evidence."
        return _no_canary(key_arn, why, hint)
    hint = "Allow kms:Encrypt and kms:Decrypt on it in our IAM policy, and check the organization's policies."
    if conditions.condition_keys:
        hint += f" The key's policy also has conditions on {', '.join(conditions.condition_keys)}."
    hint += f" If any of these demands an encryption context, give it under {SETTING}."
    return _no_canary(key_arn, f"kms:{denied} was denied, though the key's policy may allow it", hint)


def _no_canary(key_arn: str, why: str, hint: str) -> UnavailableError:
    return UnavailableError(f"no canary can be made under {key_arn}: {why}", hint=hint)
