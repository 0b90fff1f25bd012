"""A document as JUnit XML: a suite for each section with a `Checklist`, and a test for each rule.

Everything else that the document says is the suite's output, as a terminal would show it.
"""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from oryxeval.escape import terminal
from oryxeval.render.document import Block, Checklist, Section
from oryxeval.render.gates import has_several_arms
from oryxeval.render.writers import as_text
from oryxeval.verdict.gate import Gate
from oryxstore.errors import Exit, OryxError

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def as_junit(blocks: Sequence[Block]) -> str:
    root = Element("testsuites", name="oryx")
    about_all = [block for block in blocks if not isinstance(block, Section)]
    for section in (block for block in blocks if isinstance(block, Section)):
        for checks in (part for part in section.body if isinstance(part, Checklist)):
            suite = _suite(root, checks.gate)
            SubElement(suite, "system-out").text = as_text([section, *about_all])
    return _xml(root)


def refusal_junit(error: OryxError) -> str:
    """The report when the gate cannot decide: one test, whose error says why."""
    root = Element("testsuites", name="oryx")
    suite = SubElement(root, "testsuite", name="oryx gate")
    case = SubElement(suite, "testcase", classname="oryx gate", name="the gate can decide")
    why = terminal(str(error))
    SubElement(case, "error", type=Exit(error.exit_code).name, message=why).text = why
    _count(suite, *_COUNTED)
    return _xml(root)


def _xml(root: Element) -> str:
    _count(root, "tests", "failures", "errors")  # the schema has no `skipped` here
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _suite(root: Element, gate: Gate) -> Element:
    name = terminal(gate.name)
    suite = SubElement(root, "testsuite", name=name)
    for item in gate.decisions:
        title = f"{item.rule_id} [{item.arm}]" if has_several_arms(gate) else item.rule_id
        case = SubElement(suite, "testcase", classname=name, name=terminal(title))
        why = terminal(" ".join(item.reasons))
        if item.state == "PASS":
            SubElement(case, "system-out").text = why
        else:
            tag = "failure" if item.effect == "blocks" else "skipped"
            SubElement(case, tag, type=item.state, message=f"{item.state}: {why}").text = why
    if gate.exit_code == Exit.INCOMPLETE:
        case = SubElement(suite, "testcase", classname=name, name="the run is complete")
        missing = terminal(" ".join(["Results are missing.", *gate.outages]))
        SubElement(case, "error", type="INCOMPLETE", message=missing)
    _count(suite, *_COUNTED)
    return suite


def _count(element: Element, *attributes: str) -> None:
    for attribute in attributes:
        element.set(attribute, str(len(element.findall(f".//{_COUNTED[attribute]}"))))
