"""A tiny random chat model for the self-test, as a folder and as a GGUF file. Nothing is downloaded."""

import json
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

_CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_WIDTH, _HEADS, _LAYERS, _CONTEXT, _WORDS = 256, 4, 2, 4096, 320
_MATRICES = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
GGUF_NAME = "specimen.gguf"


def write_specimen(folder: Path, template: str = _TEMPLATE) -> None:
    tokens = [*_CONTROL, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    merges = [("Ġ", token) for token in tokens[3 : 3 + _WORDS - len(tokens)]]
    tokens += map("".join, merges)
    weights = _weights(tokens)
    tokenizer = Tokenizer(models.BPE({token: id_ for id_, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer, tokenizer.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )
    tokenizer.add_special_tokens(_CONTROL)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    chat = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": _CONTROL[2], "chat_template": template}
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": _WORDS,
        "eos_token_id": 2,
    }
    config |= {"hidden_size": _WIDTH, "intermediate_size": _WIDTH, "num_attention_heads": _HEADS}
    config |= {"num_hidden_layers": _LAYERS, "max_position_embeddings": _CONTEXT, "rms_norm_eps": 1e-6}
    for name, content in (("tokenizer_config.json", chat), ("config.json", config)):
        (folder / name).write_text(json.dumps(content))
    _write_gguf(folder / GGUF_NAME, weights, tokens, merges, template)


def _weights(tokens: list[str]) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    shapes = {"model.embed_tokens": (_WORDS, _WIDTH), "lm_head": (_WORDS, _WIDTH), "model.norm": (_WIDTH,)}
    for layer in (f"model.layers.{number}" for number in range(_LAYERS)):
        shapes |= {f"{layer}.{name}_layernorm": (_WIDTH,) for name in ("input", "post_attention")}
        shapes |= {
            f"{layer}.{'self_attn' if name[1] == '_' else 'mlp'}.{name}": (_WIDTH, _WIDTH)
            for name in _MATRICES
        }
    weights = {
        f"{name}.weight": (random.normal(0, 0.1, shape) if shape[1:] else np.ones(shape)).astype(np.float32)
        for name, shape in shapes.items()
    }
    # It writes only plain letters, so that each reply is valid text.
    weights["lm_head.weight"][[not (token.isascii() and token.isalpha()) for token in tokens]] = 0
    return weights


def _write_gguf(
    path: Path,
    weights: dict[str, np.ndarray],
    tokens: list[str],
    merges: list[tuple[str, str]],
    template: str,
) -> None:
    writer, names = gguf.GGUFWriter(path, "llama"), gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, _LAYERS)
    writer.add_block_count(_LAYERS)
    writer.add_context_length(_CONTEXT)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_WIDTH)
    writer.add_head_count(_HEADS)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if each in _CONTROL else gguf.TokenType.NORMAL for each in tokens]
    )
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)
    for name, values in weights.items():
        # llama.cpp rotates neighbouring rows of a head, and transformers its two halves.
        paired = (
            values.reshape(_HEADS, 2, -1, _WIDTH).swapaxes(1, 2)
            if "q_proj" in name or "k_proj" in name
            else values
        )
        writer.add_tensor(str(names.get_name(name, (".weight",))), paired.reshape(values.shape))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
