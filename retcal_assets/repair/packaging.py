"""Which differences from the base are mended, and in which order."""

from collections.abc import Callable, Sequence
from functools import partial

from retcal_assets.checks.probes import context, sampling
from retcal_assets.engines.staging import has_tokenizer
from retcal_assets.evaluation.diff import diff, has_same_weights
from retcal_assets.evaluation.probes.changes import bears_on_context
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.models.generation import bears_on_sampling
from retcal_assets.models.packaging import Difference
from retcal_assets.repair.bench import Bench, Copy
from retcal_assets.repair.mends import folders, gguf_metadata
from retcal_assets.repair.mends.faults import Fault, Unknowable

_ORDER = ("weights", "config", "tokenizer", "template", "stop_tokens", "generation")
"""Each is read through those before it: the right stop token, for one, is that of the right template."""
_MOST_MENDS = 12

Choose = Callable[[Sequence[Difference]], list[Difference]]


def mend_broken(bench: Bench, copy: Copy) -> Copy:
    """Raises `Unknowable` unless nothing is broken afterwards."""
    ours, base = bench.files(copy.arm), bench.files(bench.base)
    if not ours.gguf and not base.gguf and not any(map(has_tokenizer, ours.spec.folders)):
        if ours.config.get("vocab_size") != base.config.get("vocab_size"):
            raise Unknowable("It has no tokenizer, and its vocabulary is not the size of its base's.")
        copy = bench.derive(copy, "mended", partial(folders.lend_tokenizer, base.spec.model))

    copy, left = _mend(bench, copy, lambda found: [one for one in found if one.severity == "broken"])
    if left:
        raise Unknowable(f"{left[0].detail} retcal cannot know the right value.")
    return copy


def mend_blamed(bench: Bench, copy: Copy, verdict: Verdict) -> Copy:
    """Restore the settings that are not provably broken, but that a check has found at fault."""
    at_fault = {check.name for check in verdict.checks if check.kind == "probe" and check.blocks}
    blame = verdict.explanation.blame if verdict.explanation else None
    fails_on_tasks = any(
        check.verdict == "fail" and check.blocks and check.kind != "probe" for check in verdict.checks
    )

    def choose(found: Sequence[Difference]) -> list[Difference]:
        chosen = []
        for one in found:
            if one.severity != "changed" or one.kind == "weights":
                continue
            if one.kind == "generation" and sampling.NAME in at_fault:
                chosen.append(one._replace(settings=tuple(filter(bears_on_sampling, one.settings))))
            elif one.kind != "generation" and fails_on_tasks and blame == "packaging":
                chosen.append(one)
            elif one.kind == "config" and context.NAME in at_fault:
                chosen.append(one._replace(settings=tuple(filter(bears_on_context, one.settings))))
        return chosen

    return _mend(bench, copy, choose)[0]


def _mend(bench: Bench, copy: Copy, choose: Choose) -> tuple[Copy, list[Difference]]:
    """One at a time, with the files compared again after each. Also gives those that are left."""
    base = bench.files(bench.base)
    for _ in range(_MOST_MENDS):
        ours = bench.files(copy.arm)
        found = diff(ours, base)
        chosen = sorted(choose(found), key=lambda difference: _ORDER.index(difference.kind))
        before = copy
        for difference in chosen:
            fault = Fault(ours, base, difference, has_same_weights(ours, base, found))
            copy = bench.derive(
                copy, "mended", partial((gguf_metadata if ours.gguf else folders).mend, fault)
            )
            if copy is not before:
                break
        if copy is before:
            break
    return copy, chosen
