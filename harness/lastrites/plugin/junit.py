"""Writes junit.xml from the judged cases. pytest's own file would leave out scenarios that never ran."""

from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from lastrites.model.statement import Case
from lastrites.plugin.state import RunState
from lastrites.text import printable

ELEMENTS = {"failed": "failure", "inconclusive": "error", "not-applicable": "skipped", "waived": "skipped"}


def write_junit(path: Path, cases: list[Case], run_state: RunState, properties: dict[str, str]) -> None:
    counts = Counter(ELEMENTS.get(case.status) for case in cases)
    totals = {"failures": counts["failure"], "errors": counts["error"], "skipped": counts["skipped"]}
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", {name: str(count) for name, count in totals.items()})
    suite.attrib.update(name="lastrites rehearsal", tests=str(len(cases)))
    properties_element = SubElement(suite, "properties")
    for name, value in properties.items():
        SubElement(properties_element, "property", name=name, value=printable(value))
    for case in cases:
        element = SubElement(suite, "testcase", classname="lastrites", name=printable(case.name))
        if state := run_state.scenarios.get(case.name):
            seconds = state.stop - state.start if state.start and state.stop else 0
            element.attrib.update(classname=printable(state.planned.drill), time=f"{seconds:.3f}")
        if case.status != "passed":
            SubElement(element, ELEMENTS[case.status], message=printable(f"{case.status}: {case.reason}"))
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
