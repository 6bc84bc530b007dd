"""The undocumented parts of transformers that retcal uses. Their public equals would import every model or torch.

`test_private_parts.py` fails if one moves, and pyproject.toml has an upper bound.
"""

from typing import Any


def generating_class_names() -> set[str]:
    """Those of the models that write text, such as LlamaForCausalLM."""
    from transformers.models.auto import modeling_auto

    return {
        *modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values(),
        *modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.values(),
    }


def render_chat(source: str, chat: list[dict[str, str]], **variables: Any) -> str:
    """`apply_chat_template` where there is no tokenizer."""
    from transformers.utils.chat_template_utils import render_jinja_template

    chats: Any = [chat]
    texts = render_jinja_template(chats, chat_template=source, **variables)[0]
    return str(texts[0])
