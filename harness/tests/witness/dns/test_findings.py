import pytest

from lastrites.config.reaper import ORDINARY_WORDS
from lastrites.witness.dns.findings import Subdomain, ZoneAuditor
from lastrites.witness.dns.zone import DnsRecord, label_for

ZONE = "zone.example."
OURS, OTHER = "210987654321", "000777666555"


def record(name, kind="A", value="192.0.2.1"):
    return DnsRecord(f"{name}.{ZONE}", kind, (value,))


def judge(*records, held=(), unread=None, domain=ZONE, elsewhere=()):
    apex = DnsRecord(ZONE, "NS", ("ns.example.",))
    return ZoneAuditor([apex, *records], ZONE, domain, {OURS}, ORDINARY_WORDS, elsewhere).judge(
        held, unread or {}, ()
    )


def test_a_label_is_unmanaged_only_if_it_could_be_an_account_that_is_not_known():
    labels = (
        label_for(OURS),
        label_for(OTHER),
        f"db.{label_for(OTHER)}",
        "www",
        "my-app",
        "_dmarc",
        "zzzzzzzz",
    )
    audit = judge(*(record(label, "TXT") for label in labels))
    assert (audit.outcome, audit.ignored) == ("failed", ["www"])
    assert audit.unmanaged == [Subdomain(label_for(OTHER), OTHER, 2)]


@pytest.mark.parametrize(
    ("label", "unread", "outcome"),
    [
        (label_for(OURS), {}, "failed"),
        (label_for(OURS), {OTHER: "denied"}, "failed"),
        (label_for(OURS), {OURS: "denied"}, "inconclusive"),
        ("www", {}, "failed"),
        ("www", {OURS: "denied"}, "inconclusive"),
    ],
)
def test_an_address_dangles_only_if_whoever_could_hold_it_was_read(label, unread, outcome):
    audit = judge(record(label), unread=unread)
    assert audit.outcome == outcome
    assert (len(audit.dangling), len(audit.unchecked)) == ((1, 0) if outcome == "failed" else (0, 1))
    assert judge(record(label), unread=unread, held={"192.0.2.1"}).outcome == "passed"


def test_a_strangers_address_is_unchecked():
    audit = judge(record(label_for(OTHER)))
    assert (audit.outcome, audit.dangling, audit.unchecked[0].account_id) == ("failed", [], OTHER)


def test_ipv6_is_compared_by_value():
    assert judge(record("www", "AAAA", "2001:DB8:0:0:0:0:0:1"), held={"2001:db8::1"}).outcome == "passed"


def test_only_the_domain_is_audited():
    audit = judge(record("k3.cells", "TXT"), record("k4.mycells"), record("k5"), domain=f"cells.{ZONE}")
    assert ([each.label for each in audit.unmanaged], audit.dangling) == (["k3"], [])


@pytest.mark.parametrize(
    ("target", "broken"),
    [
        (f"DB.my-app.{ZONE}"[:-1], False),
        (f"gone.my-app.{ZONE}", True),
        (f"my-app.{ZONE}", True),
        (f"any.thing.wild-card.{ZONE}", False),
        (f"under.shadow.wild-card.{ZONE}", True),
        (f"host.sub-zone.{ZONE}", False),
        (f"gone.my{ZONE}", False),
    ],
)
def test_a_cname_dangles_if_the_zone_would_not_answer_for_its_target(target, broken):
    others = [record(name, "TXT") for name in ("db.my-app", "\\052.wild-card", "shadow.wild-card")]
    audit = judge(*others, record("sub-zone", "NS"), record("www", "CNAME", target))
    assert bool(audit.dangling) == broken


@pytest.mark.parametrize(
    ("leaving", "declared"),
    [
        (record("www", "CNAME", "Edge.CDN.example"), "cdn.example."),
        (DnsRecord(f"www.{ZONE}", "A", alias="edge.cdn.example."), "cdn.example."),
        (record("sub-zone", "NS", "ns.cdn.example."), f"sub-zone.{ZONE}"),
        (record("www", "A", "This record set has an unsupported attribute."), f"www.{ZONE}"),
        (DnsRecord(f"www.{ZONE}", "CNAME"), f"www.{ZONE}"),
    ],
)
def test_what_is_not_followed_is_not_a_pass_until_it_is_declared(leaving, declared):
    assert judge(leaving, elsewhere=[declared[1:]]).outcome == "inconclusive"
    assert judge(leaving, elsewhere=[declared]).outcome == "passed"


def test_a_cname_to_a_part_of_the_zone_that_is_not_audited_is_not_a_pass():
    audit = judge(record("www.cells", "CNAME", f"lb.{ZONE}"), record("lb"), domain=f"cells.{ZONE}")
    assert audit.outcome == "inconclusive"


def test_a_name_that_is_no_hosts_has_no_address_to_check():
    assert judge(record("k1._domainkey", "CNAME", "k1.mail.example")).outcome == "passed"


@pytest.mark.parametrize("suffix", ["compute-1.amazonaws.com", "eu-west-3.compute.amazonaws.com."])
def test_a_cname_to_an_instances_public_name_is_checked_by_its_address(suffix):
    pointer = record(label_for(OURS), "CNAME", f"ec2-192-0-2-7.{suffix}")
    assert [each.value for each in judge(pointer, elsewhere=["amazonaws.com."]).dangling] == ["192.0.2.7"]
    assert judge(pointer, held={"192.0.2.7"}).outcome == "passed"
