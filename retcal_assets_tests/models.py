"""Tiny checkpoints for tests: random chat models, LoRA adapters for them, and folders that only pin."""

import json
from pathlib import Path

SPECIAL_TOKENS = ["<|pad|>", "<|begin|>", "<|end|>", "<think>", "</think>"]
PAD, BEGIN, END = 0, 1, 2
VOCABULARY = 320
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "{{ message.role }}: {{ message.content | trim }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% if enable_thinking %}<think>{% endif %}{% endif %}"
)
TOOL_TEMPLATE = (
    "{% if tools %}<|im_start|>tools\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.role == 'tool' %}Result: {{ m.content }}"
    "{% elif m.role in ['system', 'user', 'assistant'] %}{{ m.content }}{% endif %}"
    "{% for call in m.tool_calls or [] %}{{ call.function.name }}{{ call.function.arguments | tojson }}{% endfor %}"
    "<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
"""For the self-test's tiny model, whose control tokens it writes."""
WITHOUT_RESULTS = TOOL_TEMPLATE.replace("Result: {{ m.content }}", "")


def write_stand_in(folder: Path, content: str = "weights") -> Path:
    """A complete folder that pins at once and loads in no real engine. `content` decides its digest."""
    folder.mkdir(parents=True, exist_ok=True)
    data = content.encode()
    header = json.dumps({"w": {"dtype": "U8", "shape": [len(data)], "data_offsets": [0, len(data)]}}).encode()
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data)
    (folder / "config.json").write_text("{}")
    return folder


def write_tokenizer(folder: Path, template: str | None = TEMPLATE) -> None:
    """A byte-level tokenizer that, like many real ones, adds a first token which its template also writes."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    pieces = SPECIAL_TOKENS + sorted(pre_tokenizers.ByteLevel.alphabet())
    pieces += [f"w{number}" for number in range(VOCABULARY - len(pieces))]
    backend = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.post_processor = processors.TemplateProcessing(
        "<|begin|> $A", special_tokens=[("<|begin|>", BEGIN)]
    )
    backend.add_special_tokens(SPECIAL_TOKENS)
    PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="<|pad|>",
        bos_token="<|begin|>",
        eos_token="<|end|>",
        padding_side="right",
        chat_template=template,
    ).save_pretrained(folder)


def write_model(
    folder: Path, seed: int = 0, model_type: str = "llama", shard_size: str = "1GB", **settings
) -> Path:
    """A random two-layer chat model. `settings` go into its config."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    defaults = {
        "vocab_size": VOCABULARY,
        "hidden_size": 128,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 32,
        "max_position_embeddings": 4096,
        # Large weights make the output depend on all of the prompt, and ties between tokens rare.
        "initializer_range": 0.2,
        "tie_word_embeddings": False,
        "pad_token_id": PAD,
        "bos_token_id": BEGIN,
        "eos_token_id": END,
    }
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **(defaults | settings)))
    model.save_pretrained(folder, max_shard_size=shard_size)
    write_tokenizer(folder)
    return folder


def write_adapter(folder: Path, base: Path, seed: int = 0, rank: int = 4, **settings) -> Path:
    """A random LoRA adapter that changes what `base` writes. `settings` go into its config."""
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    defaults = {
        "r": rank,
        "lora_alpha": 4 * rank,
        "target_modules": ["q_proj", "v_proj", "down_proj"],
        "init_lora_weights": False,
        "task_type": "CAUSAL_LM",
    }
    model = AutoModelForCausalLM.from_pretrained(str(base))
    torch.manual_seed(seed)
    get_peft_model(model, LoraConfig(**(defaults | settings))).save_pretrained(folder)
    return folder


def write_adapter_with_tokens(folder: Path, base: Path, vocabulary: int, saved="auto", **settings) -> Path:
    """An adapter for `base` resized to `vocabulary`, whose chats use a new token. Beside it, `merged`."""
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(base)
    tokenizer.add_tokens(["<|turn|>"], special_tokens=True)
    tokenizer.chat_template = TEMPLATE.replace("{{ message.role }}", "<|turn|>{{ message.role }}")
    model = AutoModelForCausalLM.from_pretrained(str(base))
    torch.manual_seed(0)
    model.resize_token_embeddings(vocabulary, mean_resizing=False)
    wrapped = get_peft_model(model, LoraConfig(**({"target_modules": ["v_proj"]} | settings)))
    train(wrapped).save_pretrained(folder, save_embedding_layers=saved)
    wrapped.merge_and_unload().save_pretrained(folder.with_name("merged"))
    for target in (folder, folder.with_name("merged")):
        tokenizer.save_pretrained(target)
    return folder


def train(model):
    """Move every trainable weight at random."""
    import torch

    for weight in model.parameters():
        if weight.requires_grad:
            weight.data = weight.data + 0.1 * torch.randn_like(weight)
    return model


def write_merged(folder: Path, base: Path, adapter: Path) -> Path:
    """A whole model that is `base` with `adapter` merged in."""
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), adapter)
    model.merge_and_unload().save_pretrained(folder)
    write_tokenizer(folder)
    return folder


def edit_tensors(path: Path, edit) -> None:
    """Replace a safetensors file's tensors, a dict by name, with `edit(tensors)`."""
    from safetensors.torch import load, save_file

    save_file(edit(load(path.read_bytes())), path, metadata={"format": "pt"})


def edit_json(path: Path, **changes) -> None:
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def write_int8(base: Path, folder: Path) -> tuple[Path, Path]:
    """The same rounded weights twice: as floats, and as integers with scales in the compressed-tensors format."""
    import shutil

    import torch
    from compressed_tensors.compressors import pack_to_int32

    def rounded(tensors, packs):
        for name in [name for name in tensors if name.endswith("_proj.weight")]:
            scale = tensors[name].float().abs().amax(1, keepdim=True) / 127
            whole = (tensors.pop(name) / scale).round()
            parts = {
                "packed": pack_to_int32(whole.to(torch.int8), 8),
                "scale": scale,
                "shape": torch.tensor(whole.shape),
            }
            tensors |= {f"{name}_{key}": parts[key] for key in parts} if packs else {name: whole * scale}
        return tensors

    plain, packed = (shutil.copytree(base, folder / name) for name in ("plain", "int8"))
    edit_tensors(plain / "model.safetensors", lambda tensors: rounded(tensors, False))
    edit_tensors(packed / "model.safetensors", lambda tensors: rounded(tensors, True))
    group = {
        "targets": ["Linear"],
        "weights": {"num_bits": 8, "type": "int", "symmetric": True, "strategy": "channel"},
    }
    settings = {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "quantization_status": "compressed",
    }
    edit_json(
        packed / "config.json",
        quantization_config=settings | {"config_groups": {"all": group}, "ignore": ["lm_head"]},
    )
    return plain, packed


def edit_gguf(source: Path, target: Path, settings, edit=lambda tensors: tensors) -> Path:
    """A copy of an unquantized file with these settings, of which None removes one, and with `edit(tensors)`."""
    import gguf

    reader = gguf.GGUFReader(source)
    kept = {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    writer = gguf.GGUFWriter(target, kept.pop("general.architecture"))
    for key, value in (kept | settings).items():
        if type(value) is int:
            writer.add_uint32(key, value)
        elif value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, values in edit({tensor.name: tensor.data for tensor in reader.tensors}).items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target
