"""Steps that stage records which are easy to miss, or to delete by mistake."""

from pytest_bdd import given, parsers

from lastrites.rehearsal.reaper_platform import DOMAIN, record_set
from lastrites.rehearsal.reaper_scenario import PLATFORM, ReaperScenario


@given(parsers.parse('names that look like those of "{name}"'))
def look_alikes(scenario: ReaperScenario, name: str) -> None:
    """Adds names with its label longer, shorter, zero-padded, at the wrong depth, or after an escaped dot."""
    label = scenario.customers[name].label
    alikes = (f"x{label}", f"{label}x", f"{label}-old", f"0{label}", f"{label[:-1]}", f"{label}.www")
    scenario.add_records(
        PLATFORM, *(record_set(f"web.{alike}") for alike in alikes), record_set(f"web\\056{label}")
    )
    scenario.add_records(PLATFORM, record_set(f"web.{label[0]}_{label[1:]}"))


@given(parsers.parse('"{name}" has wildcard and escaped names'))
def escaped_names(scenario: ReaperScenario, name: str) -> None:
    """Adds names that Route 53 lists in octal, such as `*` as `\\\\052`. A deletion must match them."""
    label = scenario.customers[name].label
    scenario.add_records(
        name, *(record_set(f"{host}.{label}") for host in ("\\052", "a\\100b", "a\\056b", "\\052.deep"))
    )


@given(parsers.parse('"{name}" has weighted, alias, AAAA and CNAME records'))
def record_kinds(scenario: ReaperScenario, name: str) -> None:
    """Adds those, and one at the subdomain itself. All accounts' weighted records share set identifiers."""
    label = scenario.customers[name].label
    web = f"web.{label}.{DOMAIN}."
    alias = {"HostedZoneId": scenario.platform.zone_id, "DNSName": web, "EvaluateTargetHealth": False}
    scenario.add_records(
        name,
        *(record_set(f"pool.{label}", SetIdentifier=colour, Weight=50) for colour in ("blue", "green")),
        record_set(f"front.{label}", AliasTarget=alias),
        record_set(f"web.{label}", "AAAA", "2001:db8::10"),
        record_set(f"old.{label}", "CNAME", web),
        record_set(label),
    )


@given(parsers.parse('"{name}" has a CNAME that points at a name of "{other}"'))
def pointer(scenario: ReaperScenario, name: str, other: str) -> None:
    """Adds a CNAME that belongs to the first account, wherever it points."""
    target = f"web.{scenario.customers[other].label}.{DOMAIN}."
    scenario.add_records(name, record_set(f"partner.{scenario.customers[name].label}", "CNAME", target))


@given(parsers.parse('"{name}" has more records than a page of the zone holds'))
def over_a_page(scenario: ReaperScenario, name: str) -> None:
    """Adds weighted records so that a page ends within one name, and the next needs the set identifier."""
    pool = f"pool.{scenario.customers[name].label}"
    weighted = [record_set(f"{n // 90}{pool}", SetIdentifier=f"{n:03}", Weight=1) for n in range(310)]
    scenario.add_records(name, *weighted)


@given(parsers.parse('"{name}" has more values and characters than one change may hold'))
def over_a_batch(scenario: ReaperScenario, name: str) -> None:
    """Adds a few record sets that exceed the limits of 1,000 values and 32,000 characters."""
    label = scenario.customers[name].label
    addresses = [f"198.51.100.{host}" for host in range(1, 101)]
    texts = [f'"{line:0250}"' for line in range(10)]
    scenario.add_records(name, *(record_set(f"many{n}.{label}", "A", *addresses) for n in range(11)))
    scenario.add_records(name, *(record_set(f"text{n}.{label}", "TXT", *texts) for n in range(14)))
