"""Gates as JUnit XML: a suite for each gate, and a test for each rule and arm."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from oryxeval.escape import terminal
from oryxeval.verdict.gate import Decision, Gate
from oryxstore.errors import Exit

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def gate_junit(*gates: Gate) -> str:
    root = Element("testsuites", name="oryx")
    for gate in gates:
        name = terminal(gate.name)
        suite = SubElement(root, "testsuite", name=name)
        several_arms = len({item.arm for item in gate.decisions}) > 1
        for item in gate.decisions:
            title = f"{item.rule_id} [{item.arm}]" if several_arms else item.rule_id
            _explain(SubElement(suite, "testcase", classname=name, name=terminal(title)), item)
        if gate.exit_code == Exit.INCOMPLETE:
            case = SubElement(suite, "testcase", classname=name, name="the run is complete")
            message = terminal(" ".join(["Results are missing.", *gate.outages]))
            SubElement(case, "error", type="INCOMPLETE", message=message)
        _count(suite, *_COUNTED)
    _count(root, "tests", "failures", "errors")  # the schema has no `skipped` here
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _explain(case: Element, item: Decision) -> None:
    reasons = terminal(" ".join(item.reasons))
    if item.state == "PASS":
        SubElement(case, "system-out").text = reasons
    else:
        tag = "failure" if item.effect == "blocks" else "skipped"
        SubElement(case, tag, type=item.state, message=f"{item.state}: {reasons}").text = reasons


def _count(element: Element, *attributes: str) -> None:
    for attribute in attributes:
        element.set(attribute, str(len(element.findall(f".//{_COUNTED[attribute]}"))))
