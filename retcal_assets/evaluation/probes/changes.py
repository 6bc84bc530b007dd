"""Which changed settings call for a probe."""

import re
from collections.abc import Sequence

from retcal_assets.checks.probes.evidence import Changes
from retcal_assets.engines.protocol import BUILT_IN_ENGINES
from retcal_assets.evaluation.diff import Files
from retcal_assets.models.generation import own_sampling, unapplied_changes
from retcal_assets.models.packaging import Difference
from retcal_assets.models.settings import changed_settings, text_settings
from retcal_assets.store.machine import ENGINES

USUAL_LONGEST = 8192
"""In tokens, unless `engine.max_model_len` is set. On a CPU, a longer text takes many minutes."""
_SHORTEST = 1024
_PENALTIES = ("repetition_penalty", "no_repeat_ngram_size")
_POSITIONS = re.compile(r"rope|rotary|window|attention_chunk|alibi|layer_types")
_WINDOW_NAMES = ("max_position_embeddings", "n_positions", "max_seq_len", "max_sequence_length", "seq_length")


def find_changes(ours: Files, theirs: Files, differences: Sequence[Difference]) -> Changes | None:
    """None behind a server, whose settings cannot be seen."""
    if ours.spec.server or theirs.spec.server:
        return None
    # Broken files fail as they are, and their settings may make no sense.
    if any(difference.severity == "broken" for difference in differences):
        return None
    changes = _of_context(ours, theirs, differences)
    if ours.spec.engine not in ENGINES or theirs.spec.engine not in ENGINES:
        return changes
    new, old = ours.generation_settings(), theirs.generation_settings()
    if new == old:
        return changes.model_copy(update={"sampling": []})
    applied = changed_settings(vars(own_sampling(new)), vars(own_sampling(old)))
    unapplied = unapplied_changes(new, old, ours.spec.engine)
    to_try = [change for change in applied if change.name not in unapplied]
    penalises = any(change.name in _PENALTIES for change in to_try)
    return changes.model_copy(
        update={"sampling": list(map(str, to_try)), "unapplied": unapplied, "penalises": penalises}
    )


def bears_on_context(setting: str) -> bool:
    return bool(_POSITIONS.search(setting)) or setting.endswith(_WINDOW_NAMES)


def _of_context(ours: Files, theirs: Files, differences: Sequence[Difference]) -> Changes:
    names: list[str] = []
    for difference in differences:
        if difference.kind == "config" and not difference.unexercised:
            names += difference.settings
    positions = [name for name in names if _POSITIONS.search(name)]
    if any(name.endswith("num_hidden_layers") for name in names):
        positions = [name for name in positions if "layer_types" not in name]
    resized = [name for name in names if name.endswith(_WINDOW_NAMES)]
    if not positions and not resized:
        return Changes()
    # Where positions are scaled, the scale may follow from the window.
    if "'factor'" in str(theirs.config):
        positions += [name for name in resized if name not in positions]

    window, base_window = _window(ours), _window(theirs)
    longest = min(filter(None, [window, base_window, ours.spec.max_model_len or USUAL_LONGEST]))
    lengths = []
    while positions and longest >= _SHORTEST and theirs.spec.engine in BUILT_IN_ENGINES:
        lengths.append(longest)
        longest //= 2
    return Changes(window=window, base_window=base_window, positions=positions, lengths=lengths)


def _window(arm: Files) -> int | None:
    if arm.gguf:
        return arm.gguf.setting("context_length")  # type: ignore[no-any-return]
    settings = text_settings(arm.full_config or arm.config)
    return next((settings[name] for name in _WINDOW_NAMES if isinstance(settings.get(name), int)), None)
