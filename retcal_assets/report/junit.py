"""Gate results as JUnit XML: a suite for each arm, and a case for each check."""

from collections.abc import Sequence
from xml.etree import ElementTree

from retcal_assets.errors import ArmError
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.messages import printable
from retcal_assets.report.masking import masked_copy, redactor_for
from retcal_assets.report.wording import as_plain_text, standing_line
from retcal_assets.sharing import Redactor

_TAGS = {"fail": "failure", "undecided": "error"}
"""Neither may ship."""


def as_junit(verdicts: Sequence[Verdict], errors: Sequence[ArmError] = ()) -> bytes:
    root = ElementTree.Element("testsuites", name="retcal")
    redactor = redactor_for(verdicts)
    for error in errors:
        suite = ElementTree.SubElement(root, "testsuite", name=_text(error.arm))
        _add_case(suite, f"{error.arm}.run", "verdict", "error", redactor.sentence(error.message))
    for verdict in verdicts:
        suite = ElementTree.SubElement(root, "testsuite", name=verdict.arm)
        _add_checks(suite, verdict, redactor)
        # The names stay whole, since CI keeps each case's history by them. What is quoted is masked.
        lines = as_plain_text(masked_copy(verdict, redactor))
        ElementTree.SubElement(suite, "system-out").text = "\n".join(map(_text, lines))
    for suite in root:
        suite.set("tests", str(len(suite.findall("testcase"))))
        for count, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(count, str(len(suite.findall(f"*/{tag}"))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _add_checks(suite: ElementTree.Element, verdict: Verdict, redactor: Redactor) -> None:
    for check in verdict.checks:
        tag = _TAGS.get(check.verdict)
        if tag and check.advisory:
            tag = "skipped"
        group = f"{verdict.arm} against {check.against}.{check.kind}"
        _add_case(suite, group, check.label, tag, redactor.sentence(check.reason))
    for other in verdict.standing.attempts:
        name = other.suite or ", ".join(other.screens)
        _add_case(
            suite,
            f"{verdict.arm}.standing",
            name,
            _TAGS[other.verdict],
            redactor.sentence(standing_line(other)),
        )


def _add_case(suite: ElementTree.Element, group: str, name: str, tag: str | None, message: str) -> None:
    case = ElementTree.SubElement(suite, "testcase", classname=_text(group), name=_text(name))
    if tag:
        ElementTree.SubElement(case, tag, message=_text(message))


def _text(text: str) -> str:
    """XML has no way to hold control characters or the last two code points."""
    return printable(text).translate({0xFFFE: "?", 0xFFFF: "?"})
