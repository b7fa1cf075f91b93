"""Our controller on a small tenant, driven by messages, with no witness and no ledger."""

import secrets
from dataclasses import replace as with_fields

import pytest
from msgspec.structs import replace

from lastrites.approval.attestation import attest
from lastrites.approval.signatory import Cast
from lastrites.controller.dependencies import Rescan, SagaDependencies
from lastrites.controller.handler import SagaController
from lastrites.controller.store import Store
from lastrites.controller.tagged import TaggedDestroyer
from lastrites.errors import RefusedError
from lastrites.model.approvals import Terms
from lastrites.model.messages import Approve, Challenge, Enrol, RequestApproval, RunStep, Status
from lastrites.model.scope import BucketScope, Scope
from lastrites.model.steps import COMMERCIAL
from lastrites.model.tenant import Control, Location, Tenant
from lastrites.records import utc_now
from tests.support.sandbox import new_bucket, new_key

CAST = Cast.throwaway()


def refusal(reason, match=None):
    return pytest.raises(RefusedError, match=match, check=lambda error: error.reason == reason)


def new_tenant(aws, account_id, **key_options):
    name = f"tenant-{secrets.token_hex(4)}"
    key_arn = new_key(aws, Tags=[{"TagKey": "tenant", "TagValue": name}], **key_options)
    scope = Scope((BucketScope(new_bucket(aws)),))
    control = Control(new_key(aws), new_bucket(aws))
    return Tenant(name, account_id, key_arn, scope, control, retained=(key_arn,), window_days=7)


def tagged_bucket(aws, tenant):
    name = new_bucket(aws)
    tags = {"TagSet": [{"Key": "tenant", "Value": tenant}]}
    aws.client("s3").put_bucket_tagging(Bucket=name, Tagging=tags)
    return name


def buckets(aws):
    return {bucket["Name"] for bucket in aws.client("s3").list_buckets()["Buckets"]}


def key_states(aws, arns):
    described = (aws.client("kms", arn.split(":")[3]).describe_key(KeyId=arn) for arn in arns)
    return [key["KeyMetadata"]["KeyState"] for key in described]


def replicate(aws, key_arn, region, **options):
    replica = aws.client("kms").replicate_key(KeyId=key_arn, ReplicaRegion=region, **options)
    return replica["ReplicaKeyMetadata"]["Arn"]


class Bench:
    def __init__(self, aws, tenant, store=None):
        self.aws, self.tenant, self.key_arns = aws, tenant, (tenant.key_arn,)
        self.ran, self.undone, self.now = [], [], utc_now()
        self.dependencies = SagaDependencies(
            aws,
            store or Store(":memory:"),
            {step: lambda _, step=step: self.ran.append(step) for step in COMMERCIAL},
            TaggedDestroyer(aws, ["us-east-1"]),
            lambda _: Rescan(self.shred_terms(), True, 0),
            {step: lambda _, step=step: self.undone.append(step) for step in ("terminate", "suspend")},
            lambda: self.now,
        )
        self.enrol()

    def rewire(self, **changes):
        self.dependencies = with_fields(self.dependencies, **changes)

    def enrol(self, **changes):
        self.tenant = replace(self.tenant, **changes)
        self.send(Enrol, self.tenant, CAST.trust, Location(self.tenant.control.bucket))

    def send(self, kind, *fields, **named):
        return SagaController(self.dependencies).handle(kind(self.tenant.name, *fields, **named))

    @property
    def progress(self):
        return self.send(Status).progress

    def step(self, name, *fields, **named):
        return self.send(RunStep, name, *fields, **named)

    def state(self, step, by=CAST.lead):
        return self.step(step, statement=attest(by, self.tenant, step, "Done elsewhere."))

    def approved(self, terms):
        self.request = CAST.lead.request(terms)
        request_id = self.send(
            RequestApproval, terms.action, CAST.lead.name, self.request
        ).approval_request_id
        approval = CAST.approver.approve(self.request)
        assert self.send(Approve, request_id, CAST.approver.name, approval).status == "done"
        return request_id

    def approved_destroy(self):
        plan = self.step("destroy-plan").plan
        return self.approved(Terms.of_plan("destroy", self.tenant, plan.digest, plan.listing))

    def shred_terms(self):
        return replace(Terms.of_plan("crypto-shred", self.tenant, "inventory"), key_arns=self.key_arns)

    def approved_shred(self, request_id=None):
        """The fields of its message. With an id, only the step-up is new."""
        request_id = request_id or self.approved(self.shred_terms())
        step_up = CAST.approver.step_up(self.request, self.send(Challenge, request_id).nonce)
        return request_id, self.tenant.key_arn, step_up

    @property
    def next_step(self):
        progress = self.progress
        return next((step for step in progress.steps if step not in progress.done), None)

    def reach(self, goal):
        while (step := self.next_step) != goal:
            if step == "destroy":
                reply = self.step(step, self.approved_destroy())
            else:
                reply = self.step(step, *(self.approved_shred() if step == "crypto-shred" else ()))
            assert reply.status == "done", reply
