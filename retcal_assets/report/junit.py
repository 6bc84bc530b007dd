"""Gate results as JUnit XML: a suite for each arm, and a case for each check."""

from collections.abc import Sequence
from xml.etree import ElementTree

from retcal_assets.evaluation.verdicts.checks import label
from retcal_assets.messages import printable
from retcal_assets.report.wording import Result, explanation_lines, standing_line
from retcal_assets.sharing import redactor_for

_TAGS = {"fail": "failure", "undecided": "error"}
"""Neither may ship."""


def as_junit(results: Sequence[Result], errors: Sequence[Result] = ()) -> bytes:
    root = ElementTree.Element("testsuites", name="retcal")
    redactor = redactor_for(results)
    for error in errors:
        suite = ElementTree.SubElement(root, "testsuite", name=_text(error["arm"]))
        _add_case(suite, f"{error['arm']}.run", "verdict", "error", redactor.sentence(error["message"]))
    for result in results:
        suite = ElementTree.SubElement(root, "testsuite", name=result["arm"])
        _add_checks(suite, result)
        # The names stay whole, since CI keeps each case's history by them. What is quoted is masked.
        lines = explanation_lines(redactor.within(result))
        ElementTree.SubElement(suite, "system-out").text = "\n".join(map(_text, lines))
    for suite in root:
        suite.set("tests", str(len(suite.findall("testcase"))))
        for count, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(count, str(len(suite.findall(f"*/{tag}"))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _add_checks(suite: ElementTree.Element, result: Result) -> None:
    for check in result["checks"]:
        tag = _TAGS.get(check["verdict"])
        if tag and check["advisory"]:
            tag = "skipped"
        group = f"{result['arm']} against {check['against']}.{check['kind']}"
        _add_case(suite, group, label(check), tag, check["reason"])
    for other in result["standing"]["attempts"]:
        name = other["suite"] or ", ".join(other["screens"])
        _add_case(suite, f"{result['arm']}.standing", name, _TAGS[other["verdict"]], standing_line(other))


def _add_case(suite: ElementTree.Element, group: str, name: str, tag: str | None, message: str) -> None:
    case = ElementTree.SubElement(suite, "testcase", classname=_text(group), name=_text(name))
    if tag:
        ElementTree.SubElement(case, tag, message=_text(message))


def _text(text: str) -> str:
    """XML has no way to hold control characters or the last two code points."""
    return printable(text).translate({0xFFFE: "?", 0xFFFF: "?"})
