"""Finds out which IP addresses the known accounts hold, with as few calls as possible."""

from collections.abc import Collection, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from typing import Any

from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error
from lastrites.target.fleet import WORKERS, Fleet, own_credentials, role_credentials

# Who assumes the role, its ARN and its ExternalId. None stands for the caller's own credentials.
RoleAccess = tuple[Aws, str, str | None] | None

# Interfaces cover instances, load balancers and gateways. An idle Elastic IP has none.
_LISTINGS: tuple[tuple[str, str, dict[str, int]], ...] = (
    (
        "describe_network_interfaces",
        "NetworkInterfaces",
        {"MaxResults": 1000, "IncludeManagedResources": True},
    ),
    ("describe_addresses", "Addresses", {}),
)
_ADDRESS_FIELDS = ("PublicIp", "PrivateIpAddress", "Ipv6Address", "CarrierIp")


class AddressSearch:
    """Searches accounts lazily. The addresses found go into `held`, and failed accounts into `unread`."""

    def __init__(
        self, aws: Aws, accesses: Mapping[str, list[RoleAccess]], excluded_regions: Collection[str]
    ) -> None:
        self._aws = aws
        self._fleet = Fleet(aws)
        self._excluded = excluded_regions
        self._scans = {account_id: self._scan(account_id, accesses[account_id]) for account_id in accesses}
        self._missing: set[str] = set()
        self.held: set[str] = set()
        self.unread: dict[str, str] = {}  # and why

    def find(self, expected: Mapping[str, set[str]]) -> None:
        """Searches each account for the addresses expected in it, and then all for any still missing."""
        self._missing = set().union(*expected.values())

        def own(account_id: str) -> None:
            while not self._missing.isdisjoint(expected.get(account_id, ())) and self._advance(account_id):
                pass

        def rest(account_id: str) -> None:
            while self._missing and self._advance(account_id):
                pass

        with ThreadPoolExecutor(WORKERS) as pool:
            for search in (own, rest):
                list(pool.map(search, self._scans))

    def _advance(self, account_id: str) -> bool:
        """Reads the account's next listing, and returns False if it has none left."""
        found = next(self._scans[account_id], None)
        self.held.update(self._missing.intersection(found or ()))
        self._missing.difference_update(found or ())
        return found is not None

    def _scan(self, account_id: str, accesses: list[RoleAccess]) -> Iterator[set[str]]:
        """Yields the account's addresses, trying each role in turn until one can read all of it."""
        reason: str | None = "no role was given for its account"
        for access in accesses:
            try:
                reason = yield from self._listings(access)
            except AWS_ERRORS as error:
                reason = f"{getattr(error, 'operation_name', 'a call')} failed: {describe_aws_error(error)}"
            if reason is None:
                return
        self.unread[account_id] = str(reason)

    def _listings(self, access: RoleAccess) -> Generator[set[str], None, str | None]:
        """Yields each listing's addresses, and returns why some could not be read."""
        credentials = role_credentials(*access) if access else own_credentials(self._aws)
        reason = None
        for region in self._fleet.regions(credentials, self._excluded):
            for operation, items, parameters in _LISTINGS:
                try:
                    listed = self._fleet.describe(credentials, region, operation, items, **parameters)
                    yield {address for item in listed for address in _addresses_in(item)}
                except AWS_ERRORS as error:
                    reason = f"{region} could not be read: {describe_aws_error(error)}"
        return reason


def _addresses_in(described: Any) -> Iterator[str]:
    for key, value in described.items():
        if key in _ADDRESS_FIELDS and value:
            yield str(ip_address(value))
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict):
                yield from _addresses_in(inner)
