"""Looks into one account for instances."""

from dataclasses import dataclass, field
from typing import Literal

from botocore.credentials import Credentials

from lastrites.config.reaper import ReaperConfig
from lastrites.reaper.lifecycle import Sighting
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error, error_code
from lastrites.target.fleet import Fleet, borrow

Principal = Literal["probe", "sweep"]

# A stopped instance can be started again, and expects its name to be there.
LIVE_STATES = ("pending", "running", "shutting-down", "stopping", "stopped")


@dataclass(frozen=True)
class Route:
    """A way into an account."""

    account_id: str
    principal: Principal
    role_arn: str
    external_id: str | None = field(repr=False)


@dataclass(frozen=True)
class Probe:
    sighting: Sighting
    errors: tuple[str, ...] = ()


class Prober:
    live_states: tuple[str, ...] = LIVE_STATES
    sees_managed = True  # an account can hide the instances that a service, such as EKS, runs for it

    def __init__(self, fleet: Fleet, config: ReaperConfig) -> None:
        self.fleet = fleet
        self.config = config

    def probe(self, principal: Aws, route: Route, *, look_inside: bool = True) -> Probe:
        try:
            credentials = borrow(principal, route.role_arn, route.external_id)
        except AWS_ERRORS as error:
            code = error_code(error)
            return Probe(
                Sighting.DENIED if code == "AccessDenied" else Sighting.SILENT, (f"AssumeRole: {code}",)
            )
        return self.look(credentials) if look_inside else Probe(Sighting.PARTIAL)

    def look(self, credentials: Credentials) -> Probe:
        """One instance settles it. Emptiness takes every page of every Region."""
        errors: list[str] = []
        try:
            for region in self.fleet.regions(credentials, self.config.excluded_regions):
                try:
                    if self.occupied(credentials, region):
                        return Probe(Sighting.OCCUPIED)
                except AWS_ERRORS as error:
                    errors.append(f"DescribeInstances in {region}: {describe_aws_error(error)}")
        except AWS_ERRORS as error:
            errors.append(f"DescribeRegions: {describe_aws_error(error)}")
        return Probe(Sighting.PARTIAL if errors else Sighting.EMPTY, tuple(errors))

    def occupied(self, credentials: Credentials, region: str) -> bool:
        filters = [{"Name": "instance-state-name", "Values": list(self.live_states)}]
        if self.config.instance_tag:
            filters.append({"Name": "tag-key", "Values": [self.config.instance_tag]})
        asked = {"Filters": filters, "MaxResults": 100, "IncludeManagedResources": self.sees_managed}
        reservations = self.fleet.describe(credentials, region, "describe_instances", "Reservations", **asked)
        return any(reservation["Instances"] for reservation in reservations)
