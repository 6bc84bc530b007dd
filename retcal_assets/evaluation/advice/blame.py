"""What a fail is to be blamed on, as far as the files tell: the weights, the packaging, or both."""

from collections.abc import Sequence
from typing import NamedTuple

from retcal_assets.evaluation.verdicts.record import Blame
from retcal_assets.models.packaging import UNSEEN, Difference

REPAIRS = {
    "template": "restore the chat template that the weights were trained on",
    "tokenizer": "restore the tokenizer files that the weights were trained with",
    "stop_tokens": "set that stop token (eos_token_id, or a tokenizer's eos_token) to the one that ends a turn",
    "config": "restore those settings in config.json",
    "generation": "correct generation_config.json",
    "weights": "save the weights again, from a checkpoint that is trained and has not overflowed, or in a wider dtype",
}
_MOST_SHOWN = 3


class Attribution(NamedTuple):
    blame: Blame | None
    sentence: str
    differences: Sequence[Difference] = ()
    """Those that show it, the most telling first."""


def attribute(differences: Sequence[Difference] | None) -> Attribution:
    if differences is None:
        return Attribution(
            None, "Its files are not here, so retcal cannot tell whether the weights are to blame."
        )
    broken = [one for one in differences if one.severity == "broken"][:_MOST_SHOWN]
    in_weights = [one for one in differences if one.kind == "weights" and one.severity != "cosmetic"]
    # Only the probe `sampling` applies generation settings, so none of those explains another reply.
    changed = [one for one in differences if one.severity == "changed"]
    in_packaging = [one for one in changed if one.kind not in ("weights", "generation")]
    if UNSEEN in differences:
        return _behind_a_server(broken, in_packaging)

    if broken and broken[0].kind == "weights":
        return Attribution("weights", "The weights are to blame.", broken)
    if broken and in_weights:
        return Attribution(
            "packaging", "The files around its weights are to blame, whatever else it does.", broken
        )
    if broken or (in_packaging and not in_weights):
        shown = broken or in_packaging[:_MOST_SHOWN]
        return Attribution(
            "packaging", "The weights are the same, so the files around them are to blame.", shown
        )
    # A config that only follows the layers that have come or gone is no second suspect.
    if not all(map(_counts_layers, in_packaging)):
        shown = [*in_packaging[:2], in_weights[0]]
        return Attribution("both", "Both its weights and the files around them differ.", shown)
    if in_weights:
        return Attribution(
            "weights", "Its other files are alike, so the weights are to blame.", in_weights[:2]
        )
    return Attribution(
        None, "The files hold the same model, so look at the engine, dtype or quantization that it runs in."
    )


def _behind_a_server(broken: Sequence[Difference], in_packaging: Sequence[Difference]) -> Attribution:
    if broken:
        return Attribution("packaging", "The way that it is served is to blame.", broken)
    sentence = "retcal cannot see the weights behind a server."
    if in_packaging:
        sentence += " The template differs."
    return Attribution(None, sentence, in_packaging)


def _counts_layers(difference: Difference) -> bool:
    return bool(difference.settings) and all(name.endswith("_layers") for name in difference.settings)
