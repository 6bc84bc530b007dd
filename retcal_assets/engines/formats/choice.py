"""Which class knows an arm's way of writing a chat. Each is imported only when it is needed."""

from typing import Any

from retcal_assets.engines.protocol import LLAMA_CPP, EngineSpec


def format_of(spec: EngineSpec) -> Any:
    if spec.server:
        from retcal_assets.engines.formats.served_format import ServedFormat

        return ServedFormat(spec)
    if spec.engine == LLAMA_CPP:
        from retcal_assets.engines.formats.gguf_format import GgufFormat

        return GgufFormat(spec)
    from retcal_assets.engines.formats.chat_format import ChatFormat

    return ChatFormat(spec)
