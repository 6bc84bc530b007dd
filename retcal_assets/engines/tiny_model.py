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
_BOS_ID = _CONTROL.index("<|im_start|>")
_EOS_ID = _CONTROL.index("<|im_end|>")
_WIDTH = 256
_HEADS = 4
_LAYERS = 2
_CONTEXT = 4096
_VOCABULARY = 320
_NORM_EPSILON = 1e-6
_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": _VOCABULARY,
    "eos_token_id": _EOS_ID,
    "hidden_size": _WIDTH,
    "intermediate_size": _WIDTH,
    "num_attention_heads": _HEADS,
    "num_hidden_layers": _LAYERS,
    "max_position_embeddings": _CONTEXT,
    "rms_norm_eps": _NORM_EPSILON,
}
GGUF_NAME = "tiny.gguf"


def write_tiny_model(folder: Path, template: str = _TEMPLATE) -> None:
    characters = sorted(pre_tokenizers.ByteLevel.alphabet())
    # The rest of the vocabulary is a space, which byte-level BPE spells Ġ, joined to a character.
    spare = _VOCABULARY - len(_CONTROL) - len(characters)
    merges = [("Ġ", character) for character in characters[:spare]]
    tokens = _CONTROL + characters + [left + right for left, right in merges]
    weights = _weights(tokens)

    folder.mkdir(parents=True, exist_ok=True)
    _write_tokenizer(folder, tokens, merges, template)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(_CONFIG))
    _write_gguf(folder / GGUF_NAME, weights, tokens, merges, template)


def _write_tokenizer(folder: Path, tokens: list[str], merges: list[tuple[str, str]], template: str) -> None:
    ids = {token: id_ for id_, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(ids, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(_CONTROL)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": _CONTROL[_EOS_ID],
        "chat_template": template,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def _weights(tokens: list[str]) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)

    def matrix(rows: int) -> np.ndarray:
        return random.normal(0, 0.1, (rows, _WIDTH)).astype(np.float32)

    norm = np.ones(_WIDTH, np.float32)
    weights = {
        "model.embed_tokens.weight": matrix(_VOCABULARY),
        "lm_head.weight": matrix(_VOCABULARY),
        "model.norm.weight": norm,
    }
    for number in range(_LAYERS):
        layer = f"model.layers.{number}"
        weights[f"{layer}.input_layernorm.weight"] = norm
        weights[f"{layer}.post_attention_layernorm.weight"] = norm
        for name in ("q_proj", "k_proj", "v_proj", "o_proj"):
            weights[f"{layer}.self_attn.{name}.weight"] = matrix(_WIDTH)
        for name in ("gate_proj", "up_proj", "down_proj"):
            weights[f"{layer}.mlp.{name}.weight"] = matrix(_WIDTH)
    # It writes only plain letters, so that each reply is valid text.
    for id_, token in enumerate(tokens):
        if not (token.isascii() and token.isalpha()):
            weights["lm_head.weight"][id_] = 0
    return weights


def _write_gguf(
    path: Path,
    weights: dict[str, np.ndarray],
    tokens: list[str],
    merges: list[tuple[str, str]],
    template: str,
) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(_LAYERS)
    writer.add_context_length(_CONTEXT)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_WIDTH)
    writer.add_head_count(_HEADS)
    writer.add_layer_norm_rms_eps(_NORM_EPSILON)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in _CONTROL else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_bos_token_id(_BOS_ID)
    writer.add_eos_token_id(_EOS_ID)
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, _LAYERS)
    for name, values in weights.items():
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring rows of a head, and transformers its two halves.
            values = values.reshape(_HEADS, 2, -1, _WIDTH).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(str(gguf_names.get_name(name, (".weight",))), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
