"""An audit's checks as a JUnit XML file, which CI systems show as test results."""

from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from masklight_api.text import printable

ELEMENTS = {"fail": "failure", "inconclusive": "error"}  # either stops the gate, so neither counts as skipped


def write_junit(summary: dict[str, Any], path: Path) -> None:
    checks, model = summary["checks"], printable(summary["settings"]["model"]["name"])
    counts = Counter(check["status"] for check in checks)
    totals = {"tests": str(len(checks)), "failures": str(counts["fail"]), "errors": str(counts["inconclusive"])}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=f"masklight audit of {model}")
    for check in checks:
        name = printable(f"{check['test']}: {'all images' if check['class'] is None else check['class']}")
        case = ElementTree.SubElement(suite, "testcase", classname=model, name=name)
        if element := ELEMENTS.get(check["status"]):
            problem = ElementTree.SubElement(case, element, type=check["status"], message=printable(check["reason"]))
            problem.text = printable(f"{name}: {check['reason']}. {summary['next_step']}")
    ElementTree.indent(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
