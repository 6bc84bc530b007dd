"""How two arms' chat templates, tokenizers and stop tokens differ, and what of that is provably broken."""

from collections.abc import Iterator

from retcal_assets.engines.formats.chat_format import ChatFormat
from retcal_assets.engines.formats.stop_faults import compare_stops
from retcal_assets.engines.formats.template_faults import compare_templates
from retcal_assets.engines.formats.tokenizer_faults import compare_tokenizers
from retcal_assets.models.packaging import Difference


def compare_formats(ours: ChatFormat, theirs: ChatFormat, same_weights: bool) -> Iterator[Difference]:
    yield from compare_templates(ours, theirs, same_weights)
    yield from compare_tokenizers(ours, theirs, same_weights)
    yield from compare_stops(ours, theirs)
