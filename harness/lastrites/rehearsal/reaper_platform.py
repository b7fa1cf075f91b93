"""Stages a made-up platform for a reaper to work on, with the AWS calls that a real one would make."""

import json
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from lastrites.config.reaper import ReaperConfig, variable_for
from lastrites.evidence.run import Run
from lastrites.subject.reaper import ReaperEnvironment
from lastrites.target.aws import Aws
from lastrites.target.base import Controls
from lastrites.witness.dns.registry import ZoneSnapshot, read_rows, read_zone_snapshot
from lastrites.witness.dns.zone import label_for

DOMAIN = "cells.rehearsal.example"
TIME_FIELDS = ("last_seen_at", "last_instance_at", "status_changed_at")

RecordSet = dict[str, Any]


def new_account_id(digits: int = 12) -> str:
    return f"{10 ** (digits - 1) + secrets.randbelow(9 * 10 ** (digits - 1)):012d}"


def record_set(name: str, kind: str = "A", *values: str, **routing: Any) -> RecordSet:
    """Returns a Route 53 record set. `name` is relative to the domain."""
    listed = [{"Value": value} for value in values or ("192.0.2.10",)]
    body = {} if "AliasTarget" in routing else {"TTL": 60, "ResourceRecords": listed}
    return {"Name": f"{name}.{DOMAIN}.", "Type": kind, **body, **routing}


@dataclass
class Customer:
    """A customer's account, and the role through which the platform reaches it."""

    id: str
    aws: Aws
    external_id: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)
    role_name: str = field(default_factory=lambda: f"platform-access-{secrets.token_hex(4)}")
    trusted: str | None = None  # the principal that its role names

    @property
    def label(self) -> str:
        return label_for(self.id)

    @property
    def role_arn(self) -> str:
        return f"arn:aws:iam::{self.id}:role/{self.role_name}"

    def install(self, trusted: str) -> None:
        """Creates the role, which trusts this principal."""
        self.trusted = trusted
        policy = trust_policy(trusted, self.external_id)
        self.aws.client("iam").create_role(RoleName=self.role_name, AssumeRolePolicyDocument=policy)

    def trust(self, trusted: str, external_id: str) -> None:
        """Replaces the role's trust policy."""
        policy = trust_policy(trusted, external_id)
        self.aws.client("iam").update_assume_role_policy(RoleName=self.role_name, PolicyDocument=policy)

    def uninstall(self) -> None:
        """Deletes the role."""
        self.aws.client("iam").delete_role(RoleName=self.role_name)

    def launch(self, region: str | None = None, **options: Any) -> str:
        """Starts an instance, and returns its id."""
        ec2 = self.aws.client("ec2", region)
        started = ec2.run_instances(ImageId="ami-0badcafe", MinCount=1, MaxCount=1, **options)
        return str(started["Instances"][0]["InstanceId"])

    def launch_hidden(self) -> str:
        """Starts an instance that an AWS service manages, and that EC2 does not list by default."""
        self.aws.client("ec2").modify_managed_resource_visibility(DefaultVisibility="hidden")
        return self.launch(Operator={"Principal": "eks.amazonaws.com"})


def trust_policy(principal: str, external_id: str | None = None) -> str:
    condition = {"Condition": {"StringEquals": {"sts:ExternalId": external_id}}} if external_id else {}
    statement = {"Effect": "Allow", "Principal": {"AWS": principal}, "Action": "sts:AssumeRole", **condition}
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


class SharedInfrastructure:
    """Holds the accounts that scenarios share, since accounts and instances are slow to create."""

    def __init__(self, controls: Controls) -> None:
        self.controls = controls
        self.account_id = new_account_id()
        self.aws = controls.root_of(self.account_id)
        self._busy: list[Customer] = []

    def customer(self, account_id: str | None = None) -> Customer:
        """Returns a customer with an empty account of its own."""
        account_id = account_id or new_account_id()
        return Customer(account_id, self.controls.root_of(account_id))

    def busy_customer(self, taken: Iterable[Customer]) -> Customer:
        """Returns a customer with a running instance, in a shared account that none of `taken` has."""
        ids = {customer.id for customer in taken}
        shared = next((customer for customer in self._busy if customer.id not in ids), None)
        if shared is None:
            self._busy.append(shared := self.customer())
            shared.launch()
        return Customer(shared.id, shared.aws)


class ReaperPlatform:
    """A new registry, a new zone, and new roles for the prober and the sweeper."""

    def __init__(self, infrastructure: SharedInfrastructure, config: ReaperConfig, run: Run) -> None:
        self.aws = infrastructure.aws
        self.root_arn = f"arn:aws:iam::{infrastructure.account_id}:root"
        self.config = config
        self.run = run
        suffix = secrets.token_hex(4)
        self.table = f"registry-{suffix}"
        self.roles = {
            principal: self._create_role(f"{principal}-{suffix}") for principal in ("prober", "sweeper")
        }
        self.configured: list[Customer] = []
        self.shared_external_id = secrets.token_hex(16)
        run.keep_secret(self.shared_external_id)
        key = config.attributes.account_id
        self.aws.client("dynamodb").create_table(
            TableName=self.table,
            KeySchema=[{"AttributeName": key, "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": key, "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )
        zone = self.aws.client("route53").create_hosted_zone(Name=DOMAIN, CallerReference=suffix)
        self.zone_id = str(zone["HostedZone"]["Id"]).removeprefix("/hostedzone/")

    def _create_role(self, name: str) -> str:
        policy = trust_policy(self.root_arn)
        return str(
            self.aws.client("iam").create_role(RoleName=name, AssumeRolePolicyDocument=policy)["Role"]["Arn"]
        )

    def recreate_role(self, principal: str) -> None:
        """Deletes a principal's role and creates it again, which breaks every trust policy that names it."""
        name = self.roles[principal].rpartition("/")[2]
        self.aws.client("iam").delete_role(RoleName=name)
        self._create_role(name)
        vars(self).pop("_sessions", None)

    def write_row(self, account_id: str, **fields: str | int | datetime) -> None:
        """Sets these attributes and keeps the rest. A name that is not mapped is used as it is."""
        names = self.config.attributes
        self.aws.client("dynamodb").update_item(
            TableName=self.table,
            Key={names.account_id: {"S": account_id}},
            UpdateExpression="SET " + ", ".join(f"#{name} = :{name}" for name in fields),
            ExpressionAttributeNames={f"#{name}": getattr(names, name, name) for name in fields},
            ExpressionAttributeValues={f":{name}": _attribute(value) for name, value in fields.items()},
        )

    def pass_time(self, span: timedelta) -> None:
        """Moves the registry's timestamps back, which works on a reaper whose clock we cannot reach."""
        for row, _ in list(read_rows(self.aws, self.table, self.config.attributes)):
            stamps = {name: getattr(row, name) for name in TIME_FIELDS if getattr(row, name)}
            if stamps:
                self.write_row(
                    row.account_id, **{n: datetime.fromisoformat(s) - span for n, s in stamps.items()}
                )

    def publish(self, records: list[RecordSet]) -> None:
        """Creates the record sets: up to 1,000 in a change if they have one value, and otherwise one each."""
        large = [record for record in records if len(record.get("ResourceRecords", ())) > 1]
        small = [record for record in records if record not in large]
        shared = [small[start : start + 1000] for start in range(0, len(small), 1000)]
        for batch in shared + [[record] for record in large]:
            self.aws.client("route53").change_resource_record_sets(
                HostedZoneId=self.zone_id,
                ChangeBatch={"Changes": [{"Action": "CREATE", "ResourceRecordSet": each} for each in batch]},
            )

    def snapshot(self) -> ZoneSnapshot:
        """Returns the registry and the zone as the witness reads them now."""
        return read_zone_snapshot(self.aws, self.table, self.config.attributes, self.zone_id)

    @cached_property
    def _sessions(self) -> dict[str, dict[str, str]]:
        sessions = {principal: self.aws.assume(arn).keys for principal, arn in self.roles.items()}
        for keys in sessions.values():
            self.run.keep_secret(keys["aws_secret_access_key"])
            self.run.keep_secret(keys["aws_session_token"])
        return {
            principal: {name.upper(): value for name, value in keys.items()}
            for principal, keys in sessions.items()
        }

    def environment(self, extra: dict[str, str]) -> ReaperEnvironment:
        """Returns the variables that point a reaper at this platform."""
        settings = {
            "registry_table": self.table,
            "zone_id": self.zone_id,
            "domain": DOMAIN,
            "role_arns": ",".join(customer.role_arn for customer in self.configured),
            "external_id": self.shared_external_id,
            "failure_limit": self.config.failure_limit,
            "dormant_days": self.config.dormant_days,
        }
        common = {
            "AWS_ENDPOINT_URL": str(self.aws.endpoint_url),
            "AWS_REGION": self.aws.region,
            "AWS_DEFAULT_REGION": self.aws.region,
            "AWS_EC2_METADATA_DISABLED": "true",
            **{variable_for(name): str(value) for name, value in settings.items()},
            **extra,
        }
        sweep_role = {variable_for("sweep_role_arn"): self.roles["sweeper"]}
        return ReaperEnvironment(
            common | self._sessions["prober"] | sweep_role, common | self._sessions["sweeper"]
        )


def _attribute(value: str | int | datetime) -> dict[str, str]:
    if isinstance(value, datetime):
        return {"S": value.isoformat(timespec="seconds").replace("+00:00", "Z")}
    return {"N": str(value)} if isinstance(value, int) else {"S": value}
