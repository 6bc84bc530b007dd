"""Inspect's logs: a `.eval` archive with a member per sample, or one JSON document."""

import sys
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from retcal_assets.errors import RetcalError
from retcal_assets.files import MAX_FILE_BYTES, cell_text, parse_json, shown, validated
from retcal_assets.importers.bundle import ImportedTask
from retcal_assets.importers.checks import Label, TokenCount, check_size
from retcal_assets.importers.inspect_settings import Header, conditions, identity, unfit
from retcal_assets.importers.logs import Log, Sample, Scoring, content_id, skill_in
from retcal_assets.names import listing, name_from

TOOL = "inspect"


class _Message(BaseModel):
    role: str = "user"
    content: str | list[dict[str, Any]] = ""

    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        texts = []
        for part in self.content:
            if "reasoning" in part:
                texts.append(f"<think>\n{cell_text(part['reasoning'])}\n</think>")
            else:
                texts.append(cell_text(part.get("text")))
        return "\n".join(texts)


class _Turn(_Message):
    source: str | None = None


class _Event(BaseModel):
    event: str = ""
    type: Any = None
    name: Any = None
    model: Any = None
    cache: Any = None


class _Choice(BaseModel):
    message: _Message
    stop_reason: str = "unknown"


class _Usage(BaseModel):
    output_tokens: TokenCount | None = None


class _Output(BaseModel):
    choices: list[_Choice] = []
    usage: _Usage | None = None
    error: Any = None


class _Score(BaseModel):
    value: Any = None
    answer: str | None = None


class _Sample(BaseModel):
    id: Label
    epoch: int = 1
    input: str | list[_Message]
    choices: list[str] | None = None
    target: str | list[str] = ""
    messages: list[_Turn] = []
    output: _Output | None = None
    events: list[_Event] = []
    limit: dict[str, Any] | None = None
    scores: dict[str, _Score] | None = None
    metadata: dict[str, Any] | None = None
    error: Any = None
    invalidation: Any = None

    def cut_by(self) -> str | None:
        """What ended the sample before the model had answered, other than its budget of tokens for a reply."""
        if self.limit:
            return f"{cell_text(self.limit.get('type'))[:20]} limit"
        choices = self.output.choices if self.output else []
        for choice in choices:
            if choice.stop_reason in ("content_filter", "model_length"):
                return choice.stop_reason
        return None

    def failed(self) -> bool:
        return bool(self.error or (self.output and self.output.error) or self.invalidation)

    def opening(self) -> list[_Turn]:
        """The messages before the first reply. Later ones depend on the model."""
        replies = [index for index, turn in enumerate(self.messages) if turn.role == "assistant"]
        # A worked example's answer was not generated. If no message says that it was, the last one is the reply.
        for index in replies:
            if self.messages[index].source == "generate":
                return self.messages[:index]
        return self.messages[: replies[-1]] if replies else self.messages

    def is_dialogue(self) -> bool:
        """Whether a user speaks again after the first reply."""
        later = self.messages[len(self.opening()) :]
        return any(turn.role == "user" for turn in later)

    def grader_calls(self) -> Iterator[tuple[str, str]]:
        """Each scorer with a model that it called. Scorers run last, one after another."""
        scorer = None
        for event in self.events:
            if event.type == "scorer":
                scorer = cell_text(event.name)
            elif scorer and event.event == "model":
                yield scorer, cell_text(event.model)


def read_document(path: Path, document: dict[str, Any]) -> Log:
    name = shown(path)
    header = _finished(document, name)
    samples = document.get("samples")
    records = enumerate(samples if isinstance(samples, list) else [], 1)
    parsed = (validated(_Sample, record, f"{name}: sample {number}") for number, record in records)
    return _log(name, header, parsed)


def read_archive(path: Path) -> Log:
    if sys.version_info < (3, 14):
        import zipfile_zstd  # noqa: F401 (teaches zipfile the compression that Inspect uses)

    name = shown(path)
    try:
        archive = zipfile.ZipFile(path)
    except Exception as error:
        raise RetcalError(f"{name}: the log is damaged or still being written ({error}).") from error
    with archive:
        # Inspect writes the header last.
        document: object = {"status": "started"}
        if "header.json" in archive.namelist():
            document = _member(archive, "header.json", name)
        header = _finished(document, name)
        return _log(name, header, _archived_samples(archive, name))


def _archived_samples(archive: zipfile.ZipFile, name: str) -> Iterator[_Sample]:
    # A sample that was logged again keeps its name, and reading by name gives the later one.
    for member in dict.fromkeys(archive.namelist()):
        if member.startswith("samples/") and member.endswith(".json"):
            yield validated(_Sample, _member(archive, member, name), f"{name}: {member}")


def _member(archive: zipfile.ZipFile, member: str, name: str) -> object:
    if archive.getinfo(member).file_size > MAX_FILE_BYTES:
        raise RetcalError(f"{name}: unpacked, {member} is over the limit of {MAX_FILE_BYTES >> 20:,} MiB.")
    try:
        text = archive.read(member).decode()
    except Exception as error:  # Each compression has errors of its own.
        raise RetcalError(f"{name}: {member} is damaged ({error}).") from error
    return parse_json(text, f"{name}: {member}")


def _finished(document: object, name: str) -> Header:
    status = document.get("status", "started") if isinstance(document, dict) else None
    if status != "success":
        raise RetcalError(
            f"{name}: the log is unfinished (its status is {cell_text(status)[:40]!r}), and the samples that "
            "finished first are no fair share. Let it end, or complete it with `inspect eval-retry`."
        )
    return validated(Header, document, name)


_Key = tuple[str, int]
"""A sample's id and epoch."""


class _Tally:
    """What is kept of the samples, which are read one at a time since a log may be huge."""

    def __init__(self, name: str, header: Header) -> None:
        self.name = name
        self.header = header
        self.tasks: dict[_Key, ImportedTask] = {}
        self.epochs_by_id: Counter[str] = Counter()
        self.by_metric: dict[str, dict[_Key, Sample]] = {}
        self.scorer_by_metric: dict[str, str] = {}
        self.graders_by_scorer: defaultdict[str, set[str]] = defaultdict(set)
        self.failed: list[str] = []
        self.cut: list[str] = []
        self.cached = False
        self.dialogue = False

    def add(self, sample: _Sample) -> None:
        key = (sample.id, sample.epoch)
        task = _task(sample, self.name, self.header)
        if key in self.tasks:
            raise RetcalError(f"{task.where}: the sample is repeated.")
        self.tasks[key] = task
        self.epochs_by_id[sample.id] += 1
        check_size(len(self.epochs_by_id), self.name)
        if sample.failed():
            self.failed.append(sample.id)
        cause = sample.cut_by()
        if cause:
            self.cut.append(f"{sample.id} ({cause})")
        for scorer, model in sample.grader_calls():
            self.graders_by_scorer[scorer].add(model)
        self.cached |= any(event.cache for event in sample.events)
        self.dialogue |= sample.is_dialogue()
        for scorer, score in (sample.scores or {}).items():
            for metric, value in _by_metric(scorer, score.value).items():
                self.scorer_by_metric[metric] = scorer
                scored = Sample(sample.id, replace(task, parsed=score.answer), value)
                self.by_metric.setdefault(metric, {})[key] = scored

    def scoring(self, metric: str) -> Scoring:
        """A sample that lacks the metric stays in, without a score, so that it is refused and not dropped."""
        samples = []
        for key in sorted(self.tasks):
            sample_id, _ = key
            samples.append(self.by_metric[metric].get(key) or Sample(sample_id, self.tasks[key], None))
        scorer = self.scorer_by_metric[metric]
        graders = self.graders_by_scorer[scorer]
        settings = {"metric": metric, **conditions(self.header, scorer, graders)}
        return Scoring(metric, None, samples, settings, unfit(self.header, scorer, graders))


def _log(name: str, header: Header, samples: Iterable[_Sample]) -> Log:
    tally = _Tally(name, header)
    for sample in samples:
        tally.add(sample)
    # A sample is named once, however many of its epochs went wrong.
    failed = list(dict.fromkeys(tally.failed))
    cut = list(dict.fromkeys(tally.cut))
    _check_complete(name, header, len(tally.tasks), failed, cut)
    if not tally.by_metric:
        raise RetcalError(f"{name}: the samples have no scores. Add them with `inspect score`.")
    scorings = [tally.scoring(metric) for metric in tally.by_metric]
    warnings = _epoch_warnings(name, max(tally.epochs_by_id.values()))
    arm, provenance = identity(header, tally.cached, tally.dialogue)
    task_name = header.eval.task.rpartition("/")[2]
    return Log(TOOL, task_name, name, name, arm, name_from(task_name), scorings, provenance, warnings)


def _by_metric(scorer: str, value: object) -> dict[str, object]:
    """A scorer may give one value, or several by name."""
    if not isinstance(value, dict):
        return {scorer: value}
    return {f"{scorer}.{part}" if part else scorer: own for part, own in value.items()}


def _epoch_warnings(name: str, epochs: int) -> list[str]:
    if epochs <= 1:
        return []
    return [f"{name}: the {epochs} epochs of each sample are averaged, and count as one task."]


def _check_complete(name: str, header: Header, count: int, failed: list[str], cut: list[str]) -> None:
    if failed:
        raise RetcalError(
            f"{name}: these samples ended in an error or were invalidated, and are not graded as wrong: "
            f"{listing(failed)}. Run them again with `inspect eval-retry`."
        )
    if cut:
        raise RetcalError(
            f"{name}: these samples were cut off by a limit or a content filter, and are not graded as wrong: "
            f"{listing(cut)}. Raise the limit, or leave them out of every arm's run."
        )
    if not count:
        raise RetcalError(f"{name}: the log has no samples. Run Inspect without --no-log-samples.")
    if header.results and count < header.results.total_samples:
        raise RetcalError(
            f"{name}: the log is incomplete, with {count} of {header.results.total_samples} samples."
        )


def _task(sample: _Sample, name: str, header: Header) -> ImportedTask:
    asked = [_Message(content=sample.input)] if isinstance(sample.input, str) else sample.input
    targets = [sample.target] if isinstance(sample.target, str) else sample.target
    # The sample's own id is its position unless the dataset gives one, and message ids are random.
    document = [[message.model_dump() for message in asked], sample.choices or [], targets]
    output = sample.output or _Output()
    choice = output.choices[0] if output.choices else None
    stop = choice.stop_reason if choice and choice.stop_reason != "unknown" else None
    n_tokens = output.usage.output_tokens if output.usage else None
    limit = header.generation().get("max_tokens")
    cap_contact = None
    if stop is not None:
        cap_contact = stop == "max_tokens"
    elif n_tokens is not None and isinstance(limit, int):
        cap_contact = n_tokens >= limit
    completion = None
    if choice:
        completion = choice.message.text()
    elif sample.output:
        completion = ""
    return ImportedTask(
        content_id(document),
        f"{name}: sample {sample.id}, epoch {sample.epoch}",
        skill=skill_in(sample.metadata or {}),
        prompt="\n\n".join(message.text() for message in sample.opening() or asked) or None,
        expected=cell_text(targets[0] if len(targets) == 1 else targets) or None,
        completion=completion,
        finish_reason=stop,
        cap_contact=cap_contact,
        n_tokens=n_tokens,
    )
