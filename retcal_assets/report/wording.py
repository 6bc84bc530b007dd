"""A verdict in words, for a terminal, a pull request, the report and the UI."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from retcal_assets.evaluation.plans.policy import EVERY, describe
from retcal_assets.evaluation.verdicts.record import Example
from retcal_assets.evaluation.verdicts.verdict import Attempt, Question, Verdict
from retcal_assets.names import counted, listing
from retcal_assets.scoring import LIKELIHOODS
from retcal_assets.stats.rules import ANYTIME, MARGIN

_QUOTED = 200
_OF_A_SYSTEM_PROMPT = 60
_MOST_CHANGED = 2
_MOST_TURNS = 3


class Line(NamedTuple):
    text: str
    nested: bool = False
    """It belongs under the line before, as an example's replies do."""


def tally(verdicts: Sequence[Verdict]) -> str:
    """By each model's standing."""
    groups: dict[str, list[str]] = {"fail": [], "undecided": [], "pass": []}
    for verdict in verdicts:
        groups[verdict.standing.verdict].append(verdict.arm)
    return " ".join(f"{status.capitalize()}: {listing(arms, 10)}." for status, arms in groups.items() if arms)


def which_attempt(verdict: Verdict) -> str:
    """What must be said wherever a verdict is, since a later attempt is no first one."""
    if verdict.confirms:
        return " (the confirmation)"
    if verdict.earlier_verdicts:
        return f" (attempt {verdict.attempt}, after {', '.join(verdict.earlier_verdicts)})"
    return ""


def verdict_text(verdict: Verdict, emphasis: str = "") -> str:
    """The model's standing comes first, where that is worse than this verdict."""
    own, standing = verdict.verdict.upper(), verdict.standing.verdict.upper()
    if standing == own:
        return f"{emphasis}{own}{emphasis}"
    return f"{emphasis}{standing}{emphasis} still stands, though this check alone gives {own}"


def standing_line(earlier: Attempt) -> str:
    return (
        f"An earlier verdict stands: {earlier.verdict.upper()} against {', '.join(earlier.against)} on "
        f"{_subject(earlier)} ({earlier.started_at[:10]}). {earlier.reason}"
    )


def method_lines(verdict: Verdict, quoting: bool = True) -> list[str]:
    """Nothing for an arm that gave no reply, or for a verdict of a release that did not record it."""
    by_scorer: dict[str, list[str]] = {}
    for suite, scorer in verdict.scorers.items():
        by_scorer.setdefault(_scorer_in_words(suite, scorer), []).append(suite)
    if not by_scorer:
        return []
    scorers = list(by_scorer)
    if len(by_scorer) > 1:
        scorers = [f"{scorer} for {listing(suites, 4)}" for scorer, suites in by_scorer.items()]
    line = f"Scorer: {'; '.join(scorers)}. Sampling: {verdict.sampling}."
    if verdict.system:
        opening = textwrap.shorten(verdict.system, _OF_A_SYSTEM_PROMPT, placeholder="...")
        which = f'the system prompt "{opening}"' if quoting else "production's system prompt"
        line += f" Both models had {which} ({counted(len(verdict.system), 'character')})."
    return [line, *verdict.judges.values()]


def _scorer_in_words(suite: str, scorer: str) -> str:
    if suite == "everyday":
        return "each skill's own rule"
    return f"{scorer} (whether it finds the right answer likeliest)" if scorer in LIKELIHOODS else scorer


def summary_rows(verdict: Verdict) -> list[tuple[str, str]]:
    """A label, and a sentence."""
    rows = []
    for label, sentences in verdict.summary:
        rows += [(label.capitalize(), sentence) for sentence in sentences]
    return rows


def summary_lines(verdict: Verdict) -> list[Line]:
    return [Line(f"{label}: {sentence}") for label, sentence in summary_rows(verdict)]


def left_open(verdict: Verdict) -> str:
    """What a pass does not rule out."""
    excused = [check.label for check in verdict.checks if check.advisory and check.verdict == "fail"]
    limits = "No loss is beyond its limit."
    if excused:
        limits = f"It passes with a warning on {listing(excused)}."
    return f"{limits} {_possible_losses(verdict)}".rstrip()


def _possible_losses(verdict: Verdict) -> str:
    open_losses = [check for check in verdict.checks if check.verdict == "pass" and (check.low or 0) < 0]
    open_losses.sort(key=lambda check: check.low or 0)
    total = next((check for check in open_losses if check.is_total), None)
    skill = next((check for check in open_losses if check.kind == "skill"), None)
    parts = []
    if total and total.low:
        parts.append(f"{-total.low:.1f} points overall")
    if skill and skill.low:
        limit = f", whose limit is {verdict.margin_of(skill)}" if verdict.protocol == ANYTIME else ""
        parts.append(f"{-skill.low:.1f} points in one skill{limit}")
    return f"It may still have lost up to {', and '.join(parts)}." if parts else ""


def headline(verdict: Verdict) -> str:
    kind = "stored screen" if verdict.retrospective else "fresh screen"
    parts = [rule_text(verdict), counted(len(verdict.screens), kind), f"attempt {verdict.attempt}"]
    if verdict.retrospective:
        parts.append("retrospective")
    if not verdict.authenticated:
        parts.append("unauthenticated")
    if verdict.void:
        parts.append("void")
    return ", ".join(parts)


def rule_text(question: Question) -> str:
    policy = question.policy
    if question.protocol == ANYTIME and not (policy and EVERY in policy.tolerance):
        usual = f"an overall loss of {MARGIN} points must be ruled out"
        return f"{describe(policy)}, and elsewhere {usual}" if policy else usual
    if policy:
        return describe(policy)
    if len(question.benchmarks) > 1:
        return f"{question.protocol}, a band for each benchmark"
    return f"{question.protocol}, band {question.band:.4g}"


def finding_lines(verdict: Verdict) -> list[str]:
    """What broke and why, after the verdicts that outrank this one."""
    reasons = [outcome.reason for outcome in verdict.against.values()]
    own = verdict.explanation.lines if verdict.explanation else reasons
    standing = [standing_line(earlier) for earlier in verdict.standing.attempts]
    if verdict.standing.verdict == verdict.verdict:
        return [*own, *standing]
    return [*standing, *own]


def explanation(verdict: Verdict) -> list[Line]:
    """The findings, an example, and how it was measured. `next_lines` follows it."""
    lines = [Line(text) for text in finding_lines(verdict)]
    if verdict.explanation:
        if verdict.explanation.example:
            lines += _example_lines(verdict, verdict.explanation.example, "For example")
        for example in verdict.most_changed[:_MOST_CHANGED]:
            lines += _example_lines(verdict, example, "Among the most changed")
        lines += [Line(text) for text in (*floor_lines(verdict), *method_lines(verdict))]
    return lines


def next_step(verdict: Verdict) -> str | None:
    """None for a void pass, and for a verdict of format 1."""
    if not verdict.explanation:
        return None
    if verdict.verdict == "pass" and verdict.standing.verdict != "pass":
        return "Do not ship it on this pass. Settle the earlier verdict first, on the tasks that gave it."
    return verdict.explanation.next


def next_lines(verdict: Verdict) -> list[Line]:
    step = next_step(verdict)
    return [Line(f"Next: {step}")] if step else []


def as_plain_text(verdict: Verdict) -> list[str]:
    lines = [*summary_lines(verdict), *explanation(verdict), *next_lines(verdict)]
    return [f" {line.text}" if line.nested else line.text for line in lines]


def _example_lines(verdict: Verdict, example: Example, lead: str) -> list[Line]:
    assert verdict.explanation
    prompt = " ".join(example.prompt.split())
    if len(prompt) > _QUOTED:
        prompt = f"...{prompt[-_QUOTED:]}"
    lines = [Line(f'{lead}, asked "{prompt}"')]
    for role, text in example.earlier[:_MOST_TURNS]:
        lines.append(Line(f"Also in the prompt, as {role}: {_quoted(text)}", nested=True))
    if example.expected:
        lines.append(Line(f"The file expects: {_quoted(example.expected)}", nested=True))
    lines.append(Line(f"{verdict.explanation.against}: {_quoted(example.against.reply)}", nested=True))
    lines.append(Line(f"{verdict.arm}: {_quoted(example.arm.reply)}", nested=True))
    return lines


def _quoted(text: str) -> str:
    return f'"{text[:_QUOTED]}..."' if len(text) > _QUOTED else f'"{text}"'


def floor_lines(verdict: Verdict) -> list[str]:
    lines = []
    for floor in verdict.floors:
        parts = verdict.against[floor.against].parts
        lost = sum(part.lost or 0 for part in parts)
        gained = sum(part.gained or 0 for part in parts)
        way = "in another batch order" if floor.way == "order" else f"on {floor.way}"
        lines.append(
            f"Flips: {verdict.arm} lost {lost} tasks and gained {gained}. The floor: {floor.against} itself, "
            f"{way}, lost {floor.lost} and gained {floor.gained} of {floor.tasks}."
        )
    return lines


def _grading(attempt: Attempt) -> str:
    return "lenient grading, " if attempt.grading == "lenient" else ""


def attempt_lines(attempts: Sequence[Attempt]) -> list[str]:
    lines = []
    for other in attempts:
        attempt = f"attempt {other.attempt}"
        if other.confirms:
            attempt += ", a confirmation,"
        status = "a void pass" if other.void else other.verdict
        lines.append(
            f"Also on record: {attempt} as {other.arm} against {', '.join(other.against)}, {status} "
            f"(on {_subject(other)}, {rule_text(other)}, {_grading(other)}{other.started_at[:10]})."
        )
    return lines


def suite_words(question: Question) -> str:
    """What was asked, without the versions and digests that tell one suite's screens from another's."""
    if question.benchmarks:
        return listing(question.benchmarks, 6)
    if question.retrospective:
        return "stored tasks"
    return f"fresh tasks of {question.suite.partition('@')[0]}" if question.suite else "its files"


def tasks_asked(verdict: Verdict) -> int:
    parts = next(iter(verdict.against.values())).parts
    return sum(part.screen_size * len(part.screens) + (part.follow_up_tasks or 0) for part in parts)


def plain_headline(verdict: Verdict) -> str:
    """`headline`, in the words of a check."""
    asked = (
        f"{counted(tasks_asked(verdict), 'task')}: {suite_words(verdict)}"
        if verdict.screens
        else "Only its files were checked"
    )
    return f"{asked}. Rule: {rule_text(verdict)}. Attempt {verdict.attempt}."


def _subject(attempt: Attempt) -> str:
    if attempt.retrospective and not attempt.benchmarks:
        return listing(attempt.screens, 4)
    return suite_words(attempt)
