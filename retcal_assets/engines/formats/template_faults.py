"""How two arms' chat templates differ."""

from collections.abc import Iterator

from retcal_assets.engines.formats.chat_format import TOOL_USE, ChatFormat
from retcal_assets.engines.formats.chat_writer import ChatWriter
from retcal_assets.engines.formats.renderings import Renderings, changed_texts, compare_renderings
from retcal_assets.engines.trials import CONTENTS
from retcal_assets.models.packaging import Difference
from retcal_assets.names import listing


def compare_templates(ours: ChatFormat, theirs: ChatFormat, same_weights: bool) -> Iterator[Difference]:
    if not ours.writer.source or not theirs.writer.source:
        if theirs.writer.source:
            yield Difference("template", "It has no chat template.", "broken")
        elif ours.writer.source:
            yield Difference("template", "It has a chat template, which is new.")
        return

    found = list(_compare(ours.writer, theirs, same_weights, ours.sees_images))
    yield from found
    if not found and ours.writer.source != theirs.writer.source:
        detail = "Its chat template is written differently, and gives the same text for each trial chat."
        yield Difference("template", detail, "cosmetic")

    inherited = list(_disagreeing_copies(theirs))
    yield from (difference for difference in _disagreeing_copies(ours) if difference not in inherited)
    yield from _tool_use(ours, theirs)


def is_sound(source: str, ours: ChatFormat, theirs: ChatFormat, same_weights: bool) -> bool:
    """Whether nothing would be broken, were this the template of `ours`."""
    found = _compare(ours.writer.with_source(source), theirs, same_weights, ours.sees_images)
    return all(difference.severity != "broken" for difference in found)


def _compare(
    ours: ChatWriter, control: ChatFormat, same_weights: bool, sees_images: bool
) -> Iterator[Difference]:
    """Broken ones come first."""
    theirs = control.writer
    if same_weights:
        yield from _foreign(ours, control)
    if theirs.takes_plain_text and not ours.takes_plain_text and isinstance(ours.trials["a question"], str):
        yield _broken("leaves out a message that is plain text, and not a list of parts")
    if sees_images and theirs.shows_images and not ours.shows_images:
        yield _broken("leaves out images")
    renderings = list(compare_renderings(ours.trials, theirs.trials))
    yield from (difference for difference in renderings if difference.severity == "broken")
    if ours.lacking_header and not theirs.lacking_header:
        yield _broken(f"has no generation prompt: it leaves out {ours.lacking_header!r}")
    elif ours.lacking_header_after_tool and theirs.takes_tools and not theirs.lacking_header_after_tool:
        header = ours.lacking_header_after_tool
        yield _broken(f"has no generation prompt after a tool's result: it leaves out {header!r}")
    yield from (difference for difference in renderings if difference.severity != "broken")


def _foreign(ours: ChatWriter, control: ChatFormat) -> Iterator[Difference]:
    changed = changed_texts(ours.trials, control.trials)
    if not changed:
        return
    taught = [control.markers[id_] for id_ in control.markers_in(changed[0].old)]
    if taught and not any(marker in changed[0].new for marker in taught):
        lacking = listing(dict.fromkeys(taught), 3)
        yield _broken(f"is not the one that these weights were trained on: it lacks {lacking}")


def _disagreeing_copies(arm: ChatFormat) -> Iterator[Difference]:
    """transformers takes chat_template.jinja first, and llama.cpp's converter tokenizer_config.json."""
    for file, source in arm.template_copies.items():
        if file == TOOL_USE or source == arm.writer.source:
            continue
        copy = arm.writer.with_source(source)
        worst = next(_compare(copy, arm, same_weights=True, sees_images=arm.sees_images), None)
        if worst:
            detail = (
                f"It has a second chat template in {file}, which some loaders take instead. {worst.detail}"
            )
            yield worst._replace(detail=detail)


def _tool_use(ours: ChatFormat, theirs: ChatFormat) -> Iterator[Difference]:
    if ours.template_copies.get(TOOL_USE) == theirs.template_copies.get(TOOL_USE):
        return
    for difference in compare_renderings(_tool_trials(ours), _tool_trials(theirs)):
        detail = (
            f"Servers take the template named {TOOL_USE} for tools, where there is one. {difference.detail}"
        )
        yield difference._replace(detail=detail)


def _tool_trials(arm: ChatFormat) -> Renderings:
    source = arm.template_copies.get(TOOL_USE, arm.writer.source)
    return {trial: text for trial, text in arm.writer.with_source(source).trials.items() if trial in CONTENTS}


def _broken(fault: str) -> Difference:
    return Difference("template", f"Its chat template {fault}.", "broken")
