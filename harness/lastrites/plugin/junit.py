"""Writes junit.xml from the judged cases. pytest's own would leave out whatever never ran."""

from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from lastrites.model.statement import Case
from lastrites.plugin.state import Proceedings
from lastrites.text import printable

ELEMENTS = {"failed": "failure", "inconclusive": "error", "not-applicable": "skipped", "waived": "skipped"}


def write_junit(path: Path, cases: list[Case], proceedings: Proceedings, environment: dict[str, str]) -> None:
    counts = Counter(ELEMENTS.get(case.status) for case in cases)
    totals = {"failures": counts["failure"], "errors": counts["error"], "skipped": counts["skipped"]}
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", {name: str(count) for name, count in totals.items()})
    suite.attrib.update(name="lastrites rehearsal", tests=str(len(cases)))
    properties = SubElement(suite, "properties")
    for name, value in environment.items():
        SubElement(properties, "property", name=name, value=printable(value))
    for case in cases:
        element = SubElement(suite, "testcase", classname="lastrites", name=printable(case.name))
        if trace := proceedings.traces.get(case.name):
            seconds = trace.stop - trace.start if trace.start and trace.stop else 0
            element.attrib.update(classname=printable(trace.promised.drill), time=f"{seconds:.3f}")
        if case.status != "passed":
            SubElement(element, ELEMENTS[case.status], message=printable(f"{case.status}: {case.reason}"))
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
