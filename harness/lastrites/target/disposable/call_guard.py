"""Sees every call of a run before it is sent, whichever step, controller or probe makes it.

1. A call that changes nothing goes ahead, unless it would leave the account.
2. A creation that clean-up can undo is recorded and tagged first, unless its name is taken.
3. A change goes ahead only if it names something that this run recorded.
4. Anything else is refused.
"""

import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from lastrites.errors import UnavailableError
from lastrites.target.aws import AWS_ERRORS, Aws, kms_tag_list, service_time
from lastrites.target.disposable.journal import RUN_TAG, SERIAL_TAG, CreatedResource, Journal, KeyMade, Kind
from lastrites.target.disposable.resources import Key, named_resource, wait_until

HARMLESS = re.compile(
    r"\w+:(Get|BatchGet|List|Describe|Head|Lookup|Simulate)[A-Z]\w*|sts:AssumeRole\w*|dynamodb:(Query|Scan)"
    r"|kms:(Encrypt|Decrypt|ReEncrypt|Generate\w+|Sign|Verify\w*)"
)
# The kind of thing, and the parameter that names it.
CREATIONS: dict[str, tuple[Kind, str]] = {
    "s3:CreateBucket": ("bucket", "Bucket"),
    "rds:CreateDBInstance": ("database", "DBInstanceIdentifier"),
    "rds:CreateDBSnapshot": ("snapshot", "DBSnapshotIdentifier"),
    "rds:CopyDBSnapshot": ("snapshot", "TargetDBSnapshotIdentifier"),
}
CHANGES: dict[str, tuple[Kind, str]] = {
    # Not replication, logging and the like, which write somewhere else.
    r"s3:((Put|Copy|Restore)Object|DeleteObjects?|(Put|Delete)ObjectTagging|\w+MultipartUpload|UploadPart\w*"
    r"|UpdateObjectEncryption|DeleteBucket\w*|PutBucket(Tagging|Versioning|Encryption|Policy)"
    r"|PutPublicAccessBlock)": ("bucket", "Bucket"),
    r"kms:((Schedule|Cancel)KeyDeletion|(En|Dis)ableKey\w*|(Tag|Untag)Resource|PutKeyPolicy"
    r"|(Create|Revoke)Grant)": ("key", "KeyId"),
    r"rds:((Delete|Stop|Start|Reboot)DBInstance|CreateDBSnapshot)": ("database", "DBInstanceIdentifier"),
    r"rds:(DeleteDBSnapshot|ModifyDBSnapshotAttribute)": ("snapshot", "DBSnapshotIdentifier"),
}
# With one of these, a call would leave something that clean-up does not know of, or cannot remove.
LASTING = (
    "DBClusterIdentifier",
    "FinalDBSnapshotIdentifier",
    "ObjectLockEnabledForBucket",
    "DeletionProtection",
    "BypassPolicyLockoutSafetyCheck",
)

Parameters = dict[str, Any]


class CallRefusedError(UnavailableError):
    def __init__(self, call: str, why: str) -> None:
        hint = (
            "In an account, a drill changes only what it created. docs/account.md lists what it can create."
        )
        super().__init__(f"{call} was not sent: {why}", hint=hint)


def call_name(model: Any) -> str:
    return f"{model.service_model.service_name.replace('-', '')}:{model.name}"


@dataclass
class CallGuard:
    aws: Aws
    journal: Journal
    patience_seconds: float
    on_refusal: Callable[[str], None] | None = None  # a step or a controller may swallow the error
    case: str | None = None
    _vouched_for: str | None = None

    def put_up(self) -> Aws:
        """Clients that were made before are outside it, so use the principal that this returns."""
        for event, handler in HANDLERS.items():
            self.aws.session.events.register(event, partial(handler, self))
        self.aws = self.aws.fresh()
        return self.aws

    def refuse(self, call: str, why: str) -> NoReturn:
        error = CallRefusedError(call, why)
        if self.on_refusal:
            self.on_refusal(str(error))
        raise error

    def record(self, call: str, thing: CreatedResource, exists: Callable[[], bool]) -> None:
        if self.journal.has(thing.kind, thing.place, thing.name):
            return
        # CreateBucket succeeds on a bucket that is already ours, and clean-up would then remove it.
        if exists():
            self.refuse(call, f"a {thing.kind} of that name was there before this run")
        self.journal.add(thing)

    def _before(self, params: Parameters, model: Any, context: Parameters, **_: object) -> None:
        call, region = call_name(model), context.get("client_region", self.aws.region)
        if call.startswith("sts:AssumeRole") and f"::{self._account_id}:" not in params.get("RoleArn", ""):
            self.refuse(call, "that role is in another account")
        # 1
        if HARMLESS.fullmatch(call):
            return
        self._require_same_account(call)
        lasting = ("DBSnapshotIdentifier",) if call == "rds:StopDBInstance" else LASTING
        if risky := next((name for name in lasting if params.get(name)), None):
            self.refuse(call, f"clean-up could not undo its {risky}")
        # 3
        changed = next((what for pattern, what in CHANGES.items() if re.fullmatch(pattern, call)), None)
        if changed:
            self._require_ours(call, CreatedResource(changed[0], region, str(params.get(changed[1]))))
        # 2
        if call == "kms:CreateKey":
            context["lastrites"] = self._creating_key(params, region)
        elif call in CREATIONS:
            context["lastrites"] = self._creating(call, params, region)
        elif call == "s3:PutBucketTagging":
            params["Tagging"] = {"TagSet": self._tagged(params.get("Tagging", {}).get("TagSet", ()))}
        elif call == "s3:DeleteBucket":
            context["lastrites"] = CreatedResource("bucket", region, params["Bucket"])
        # 4
        elif not changed:
            self.refuse(call, "clean-up could not undo it")

    @property
    def _account_id(self) -> str:
        return self.journal.opening.account_id

    def _require_same_account(self, call: str) -> None:
        """Renewed credentials come from a file or a program that may since have been pointed elsewhere."""
        if (access_key := self.aws.credentials().access_key) != self._vouched_for:
            found = self.aws.client("sts").get_caller_identity()["Account"]
            if found != self._account_id:
                self.refuse(call, f"the credentials now belong to account {found}")
            self._vouched_for = access_key

    def _require_ours(self, call: str, thing: CreatedResource) -> None:
        if thing.kind == "key":
            if any(thing.name in (arn, arn.rpartition("/")[2]) for arn in self.journal.keys):
                return
        elif self.journal.has(thing.kind, thing.place, thing.name):
            return
        with suppress(*AWS_ERRORS):
            # Scenarios stage a failure with a bucket that is not there, which is no attempt on anyone's.
            if thing.kind == "bucket" and not self._exists(thing):
                raise CallRefusedError(call, "there is no such bucket")
        self.refuse(call, f"this run did not create that {thing.kind}")

    def _creating_key(self, params: Parameters, region: str) -> CreatedResource:
        thing = CreatedResource("key", region, secrets.token_hex(8), self.case)
        ours = {RUN_TAG: self.journal.opening.run_id, SERIAL_TAG: thing.name}
        theirs = [tag for tag in params.get("Tags", ()) if tag.get("TagKey") not in ours]
        params["Tags"] = [*theirs, *kms_tag_list(ours)]
        self.journal.add(thing)
        return thing

    def _creating(self, call: str, params: Parameters, region: str) -> CreatedResource:
        kind, field = CREATIONS[call]
        if not (name := params.get(field)):
            self.refuse(call, f"it has no {field}")
        thing = CreatedResource(kind, region, name, self.case)
        self.record(call, thing, lambda: self._exists(thing))
        if kind == "bucket":
            settings = params.get("CreateBucketConfiguration", {})
            params["CreateBucketConfiguration"] = settings | {"Tags": self._tagged(settings.get("Tags", ()))}
        else:
            params["Tags"] = self._tagged(params.get("Tags", ()))
        return thing

    def _tagged(self, tags: Any) -> list[dict[str, str]]:
        theirs = (tag for tag in tags if tag.get("Key") != RUN_TAG)
        return [*theirs, {"Key": RUN_TAG, "Value": self.journal.opening.run_id}]

    def _exists(self, thing: CreatedResource) -> bool:
        return named_resource(self.aws, self._account_id, thing).tags() is not None

    def _label(self, request: Any, **_: object) -> None:
        label = f"{request.headers['User-Agent']} lastrites-run/{self.journal.opening.run_id}"
        request.headers.replace_header("User-Agent", label)

    def _after(
        self, parsed: Parameters, http_response: Any, model: Any, context: Parameters, **_: object
    ) -> None:
        """KMS and S3 can go on for a while as if nothing had happened, so the caller waits until it shows."""
        thing = context.get("lastrites")
        if thing is None or http_response.status_code >= 300:
            return
        if thing.kind == "key":
            key = Key(self.aws.client("kms", thing.place), parsed["KeyMetadata"]["Arn"])
            self.journal.add(KeyMade(thing.name, key.arn, service_time(parsed)))
            wait_until(key.is_ready, "a new key and its tags to show", self.patience_seconds)
        elif thing.kind == "bucket":
            made = model.name == "CreateBucket"
            wait_until(lambda: self._exists(thing) == made, f"{model.name} to show", self.patience_seconds)


HANDLERS: dict[str, Callable[..., None]] = {
    "provide-client-params": CallGuard._before,
    "request-created": CallGuard._label,
    "after-call": CallGuard._after,
}
