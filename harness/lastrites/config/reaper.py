"""The `[reaper]` section, and the `LASTRITES_*` variables that can stand in for it."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from lastrites.config.program import (
    AWS_VARIABLES,
    Arguments,
    Seconds,
    Variables,
    check_settings,
    with_absolute_paths,
)
from lastrites.errors import UsageError
from lastrites.model.values import Arn, Region, RoleArn, Text, clean_region, clean_role_arn
from lastrites.records import Record

# Each of these also reads as a number in base 36, and so as an account.
ORDINARY_WORDS = frozenset(
    """
    about account accounts admin alpha api app apps assets auth beta billing blog bounce ca cdn
    chat ci cloud console db demo dev dns doc docs download email eu files forum ftp gateway git grafana help
    home id images imap img internal jobs legal link links login m mail media metrics mx mx1 mx2 news ns ns1
    ns2 ns3 ns4 pop portal preview prod proxy qa registry sandbox search secure send shop smtp sso stage
    staging static stats status store support test uat uk us v1 v2 vault vpn web webmail wiki www www2
    """.split()  # noqa: SIM905
)
# The settings that a drill passes to a team's own reaper, as variables.
PASSED_FIELDS = (
    *("registry_table", "zone_id", "domain", "role_arns", "external_id", "sweep_role_arn"),
    *("failure_limit", "dormant_days", "account_id"),
)
COMMANDS = ("run", "probe", "sweep", "offboard")


def clean_zone_id(typed: object) -> str:
    """Returns a hosted zone's bare id, from the id, `/hostedzone/ID` or an ARN."""
    zone_id = str(typed).strip().rpartition("hostedzone/")[2].upper()
    if not re.fullmatch(r"[A-Z0-9]{1,32}", zone_id):
        raise UsageError(
            f"{typed!r} is not a hosted zone's id", hint="`aws route53 list-hosted-zones` shows the ids."
        )
    return zone_id


def clean_domain(typed: object) -> str:
    """Returns the domain as Route 53 lists it: in lower case, with the final dot."""
    domain = str(typed).strip().lower().removesuffix(".") + "."
    if not re.fullmatch(r"([a-z0-9_-]{1,63}\.)+", domain):
        raise UsageError(f"{typed!r} is not a domain", hint="Give it in ASCII, such as cells.example.com.")
    return domain


def clean_label(typed: object) -> str:
    label = str(typed).strip().lower()
    if not re.fullmatch(r"[a-z0-9_-]{1,63}", label):
        raise UsageError(f"{typed!r} is not one label", hint='Give "shop" for shop.example.com.')
    return label


def clean_count(typed: object) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,3}", str(typed).strip()):
        raise UsageError(f"{typed!r} is not a whole number from 1 to 9999")
    return int(str(typed))


Count = Annotated[int, Meta(extra={"clean": clean_count})]


class RegistryAttributes(Record):
    """The name of each attribute in the registry's table."""

    account_id: Text = "accountId"
    role_arn: Text = "roleArn"
    external_id: Text = "externalId"
    status: Text = "status"
    consecutive_failures: Text = "consecutiveFailures"
    last_seen_at: Text = "lastSeenAt"
    last_instance_at: Text = "lastInstanceAt"
    status_changed_at: Text = "statusChangedAt"

    def __post_init__(self) -> None:
        names = msgspec.structs.astuple(self)
        if len(set(names)) < len(names):
            raise ValueError("Two attributes have the same name")


class ReaperConfig(Record):
    registry_table: Text | None = None
    zone_id: Annotated[str, Meta(extra={"clean": clean_zone_id})] | None = None
    domain: Annotated[str, Meta(extra={"clean": clean_domain})] | None = None  # default: the zone's name
    probe_role_arn: RoleArn | None = None  # default, for either half: the caller's own credentials
    sweep_role_arn: RoleArn | None = None
    role_arns: tuple[RoleArn, ...] = ()  # the configured accounts, which the sweep role reaches
    external_id: Text | None = None  # for those roles
    failure_limit: Count = 6
    dormant_days: Count = 30
    excluded_regions: tuple[Region, ...] = ()
    ignored_labels: tuple[Annotated[str, Meta(extra={"clean": clean_label})], ...] = ()
    instance_tag: Text | None = None  # default: every instance counts
    attributes: RegistryAttributes = RegistryAttributes()
    # A team's own reaper, to be drilled in place of ours: one program, or one for each half.
    run: Arguments = ()
    probe: Arguments = ()
    sweep: Arguments = ()
    offboard: Arguments = ()
    env: Variables = {}  # noqa: RUF012 (msgspec makes a new one each time)
    timeout_seconds: Seconds = 60

    def __post_init__(self) -> None:
        if (self.run and self.probe) or bool(self.probe) != bool(self.sweep):
            raise ValueError("give either `run`, or both `probe` and `sweep`")
        if not self.is_external and (self.offboard or self.env):
            raise ValueError("`run` is missing, so our own reaper would be drilled")
        arguments = (*self.run, *self.probe, *self.sweep, *self.offboard)
        check_settings(arguments, self.env, (*AWS_VARIABLES, *map(variable_for, PASSED_FIELDS)))

    @property
    def is_external(self) -> bool:
        """Returns whether a team's own reaper is drilled in place of ours."""
        return bool(self.run or self.probe)

    def resolved_from(self, folder: Path) -> "ReaperConfig":
        """Returns a copy whose commands have absolute paths, taken relative to `folder`."""
        return msgspec.structs.replace(
            self, **{n: with_absolute_paths(getattr(self, n), folder) for n in COMMANDS}
        )

    @property
    def configured_roles(self) -> dict[str, str]:
        """Returns the ARNs in `role_arns`, by account id."""
        return {Arn.parse(arn).account_id: arn for arn in self.role_arns}

    @property
    def words(self) -> frozenset[str]:
        """Returns the DNS labels that are ordinary words, and so are not taken for account ids."""
        return ORDINARY_WORDS.union(self.ignored_labels)

    def with_overrides(self, environment: Mapping[str, str], **options: object) -> "ReaperConfig":
        """Returns a copy with the command's options and the `LASTRITES_*` variables applied.

        An option outranks a variable, which outranks the file. An empty one is not set.
        """
        changes = {}
        for field, clean in _CLEANERS.items():
            if options.get(field):
                changes[field] = clean(options[field])
            elif typed := environment.get(variable_for(field), "").strip():
                try:
                    changes[field] = clean(typed)
                except UsageError as error:
                    raise UsageError(f"{variable_for(field)}: {error}") from error
        return msgspec.structs.replace(self, **changes)

    def required(self, field: str) -> str:
        """Returns the setting, or raises UsageError with the ways to give it."""
        if not getattr(self, field):
            option = field.replace("_", "-")
            hint = (
                f"Give --{option}, set {variable_for(field)}, or put `{field}` under [reaper] in the config."
            )
            raise UsageError(f"no {field.replace('_', ' ')} was given", hint=hint)
        return str(getattr(self, field))


def variable_for(field: str) -> str:
    """Returns the name of the environment variable that sets the field."""
    return f"LASTRITES_{field.upper()}"


def _list_cleaner(clean: Callable[[object], str]) -> Callable[[Any], tuple[str, ...]]:
    def clean_all(typed: str | list[str]) -> tuple[str, ...]:
        text = typed if isinstance(typed, str) else ",".join(typed)
        return tuple(clean(item) for item in text.replace(",", " ").split())

    return clean_all


_CLEANERS: dict[str, Callable[[Any], object]] = {
    "registry_table": str.strip,
    "zone_id": clean_zone_id,
    "domain": clean_domain,
    "probe_role_arn": clean_role_arn,
    "sweep_role_arn": clean_role_arn,
    "role_arns": _list_cleaner(clean_role_arn),
    "external_id": str,
    "failure_limit": clean_count,
    "dormant_days": clean_count,
    "excluded_regions": _list_cleaner(clean_region),
    "ignored_labels": _list_cleaner(clean_label),
    "instance_tag": str,
}
