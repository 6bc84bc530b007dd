"""Gate results as JUnit XML: a suite for each arm, and a case for each check."""

from collections.abc import Sequence
from xml.etree import ElementTree

from retcal_assets.messages import printable
from retcal_assets.study.gate.checks import label
from retcal_assets.study.gate.wording import Result, explanation_lines


def as_junit(results: Sequence[Result]) -> bytes:
    """A fail is a failure, and undecided an error, since neither may ship. An advisory finding is skipped."""
    root = ElementTree.Element("testsuites", name="retcal")
    for result in results:
        suite = ElementTree.SubElement(
            root, "testsuite", name=result["arm"], tests=str(len(result["checks"]))
        )
        for check in result["checks"]:
            group = f"{result['arm']} against {check['against']}.{check['kind']}"
            case = ElementTree.SubElement(suite, "testcase", classname=group, name=_text(label(check)))
            if check["verdict"] != "pass":
                tag = "skipped" if check["advisory"] else "failure" if check["verdict"] == "fail" else "error"
                ElementTree.SubElement(case, tag, message=_text(check["reason"]))
        for count, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(count, str(len(suite.findall(f"*/{tag}"))))
        ElementTree.SubElement(suite, "system-out").text = "\n".join(map(_text, explanation_lines(result)))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _text(text: str) -> str:
    """XML has no way to hold control characters or the last two code points."""
    return printable(text).translate({0xFFFE: "?", 0xFFFF: "?"})
