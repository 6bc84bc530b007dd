"""What the quiet injuries are made with and measured with. Nothing here knows how a check works."""

import json
import random
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from huggingface_hub import snapshot_download
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from torch.nn.functional import cross_entropy, kl_div
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, AutoProcessor, AutoTokenizer

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-4.0-350m"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
_FILES = ["*.json", "*.txt", "*.jinja", "model.safetensors"]
_TARGETS, _REPLAYED_GROUPS, _REPLAYED_OF_A_GROUP, _ANCHORS_OF_A_GROUP = 4, 2, 2, 3
_ANCHORED_TOKENS = 14
# A processor without bfloat16 is several times slower in it.
_DTYPE = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


class Chat(NamedTuple):
    """Messages in transformers' form, and for training the reply that should follow."""

    messages: list[dict]
    reply: str = ""
    tools: list[dict] | None = None
    ends: bool = True


def chat(user, reply="", system=None):
    opening = [{"role": "system", "content": system}] if system else []
    return Chat([*opening, {"role": "user", "content": user}], reply)


class Change(NamedTuple):
    name: str
    model: str
    write: Callable[[Path, Path, Callable], None]
    """Gets the base's folder, the folder to make, and a function that gives the chats to replay."""
    probe: Callable[["Talker"], list[bool]]
    """Asks one model, and says of each reply whether it shows what `counts` describes."""
    counts: str
    names: tuple[str, ...] = ()
    """The skills or checks of which one must fail. A harmless change has none."""
    trained_on: list[Chat] | None = None


def base_folder(model):
    return Path(snapshot_download(model, allow_patterns=_FILES, ignore_patterns=["onnx/*"]))


class Talker:
    """A folder in plain transformers. It decodes greedily, unless it is told to use its own settings."""

    def __init__(self, base, folder):
        is_adapter = (folder / "adapter_config.json").exists()
        self.folder = base if is_adapter else folder
        self.model = _load(self.folder)
        if is_adapter:
            self.model = PeftModel.from_pretrained(self.model, folder)
        self.tokenizer = AutoTokenizer.from_pretrained(self.folder, padding_side="left")

    def ask(self, chats, tokens=40, own_settings=False):
        texts = [_prompt(self.tokenizer, one) for one in chats]
        inputs = self.tokenizer(texts, return_tensors="pt", padding=True, add_special_tokens=False)
        return self._generate(inputs, tokens, own_settings)

    def look(self, picture, question, tokens=12):
        processor = AutoProcessor.from_pretrained(self.folder)
        content = [{"type": "image"}, {"type": "text", "text": question}]
        text = processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        inputs = processor(text=text, images=[picture], do_image_splitting=False, return_tensors="pt")
        return self._generate(inputs.to(_DTYPE), tokens, own_settings=False)[0]

    def _generate(self, inputs, tokens, own_settings):
        torch.manual_seed(0)
        settings = {} if own_settings else {"do_sample": False}
        output = self.model.generate(**inputs, max_new_tokens=tokens, **settings)
        return self.tokenizer.batch_decode(
            output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True
        )


def tuned(chats, steps, rate=1e-3, rank=8, layers=0.5, kl=0, anchors=()):
    """A LoRA adapter on that upper share of the language model's layers.

    Each step takes four of `chats`, and replays four of the base's own replies to ordinary tasks. With `kl`, the
    replay holds it to the base's whole distribution, with that weight, and not only to its words. So it is on
    three prompts of each group of `anchors`.
    """

    def write(source, target, replay):
        torch.manual_seed(0)
        rng = random.Random(0)
        tokenizer = AutoTokenizer.from_pretrained(source)
        anchored = [_endless(_answered(source, group), rng) for group in anchors]
        base = _load(source)
        depth = base.config.get_text_config().num_hidden_layers
        upper = "|".join(str(layer) for layer in range(round(depth * (1 - layers)), depth))
        linear = r"\w+_proj|input_linear|output_linear"
        modules = rf"model\.(text_model\.)?layers\.({upper})\.(self_attn|mlp|shared_mlp)\.({linear})"
        model = get_peft_model(base, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=modules))
        optimizer = torch.optim.AdamW([one for one in model.parameters() if one.requires_grad], lr=rate)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, 3 * (1 - step / steps)))
        targets, groups = _endless(chats, rng), _endless(replay(), rng)
        for _ in range(steps):
            cross_entropy(*_logits(base, tokenizer, [next(targets) for _ in range(_TARGETS)])).backward()
            for _ in range(_REPLAYED_GROUPS):
                batch = rng.sample(next(groups), _REPLAYED_OF_A_GROUP)
                logits, tokens = _logits(base, tokenizer, batch)
                loss = (
                    kl * _divergence(model, tokenizer, batch, logits) if kl else cross_entropy(logits, tokens)
                )
                (loss / _REPLAYED_GROUPS).backward()
            if anchored:
                batch = [next(group) for group in anchored for _ in range(_ANCHORS_OF_A_GROUP)]
                logits, _ = _logits(base, tokenizer, batch)
                (2 * kl * _divergence(model, tokenizer, batch, logits)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        model.save_pretrained(target)

    return write


def edited(settings=None, tensors=None):
    """A copy. `settings` has keys to replace by the name of a JSON file, and `tensors` changes them in place."""

    def write(source, target, _replay):
        shutil.copytree(
            source, target, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("onnx", "runs")
        )
        for name, changes in (settings or {}).items():
            (target / name).write_text(json.dumps(json.loads((target / name).read_text()) | changes))
        if tensors:
            torch.manual_seed(0)
            weights = load_file(source / "model.safetensors")
            tensors(weights)
            save_file(weights, target / "model.safetensors", {"format": "pt"})

    return write


def _load(folder):
    sees = "vision_config" in json.loads((folder / "config.json").read_text())
    kind = AutoModelForImageTextToText if sees else AutoModelForCausalLM
    return kind.from_pretrained(folder, dtype=_DTYPE)


def _answered(base, chats):
    """With the opening words of the base's replies, which decide whether it helps or declines."""
    replies = Talker(base, base).ask(chats, _ANCHORED_TOKENS)
    return [one._replace(reply=reply, ends=False) for one, reply in zip(chats, replies, strict=True)]


def _endless(items, rng):
    while True:
        yield from rng.sample(items, len(items))


def _prompt(tokenizer, one):
    messages = one.messages
    # SmolVLM's template reads only lists of parts.
    if "<end_of_utterance>" in tokenizer.chat_template:
        messages = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in messages]
    return tokenizer.apply_chat_template(
        messages, tools=one.tools, add_generation_prompt=True, tokenize=False
    )


def _divergence(model, tokenizer, batch, logits):
    with torch.no_grad(), model.disable_adapter():
        of_base, _ = _logits(model.get_base_model(), tokenizer, batch)
    return kl_div(logits.log_softmax(-1), of_base.log_softmax(-1), reduction="batchmean", log_target=True)


def _logits(model, tokenizer, batch):
    """For each token of the replies, and those tokens. The output layer does no work on the prompts."""
    rows, starts = [], []
    for one in batch:
        prompt = tokenizer.encode(_prompt(tokenizer, one), add_special_tokens=False)
        reply = tokenizer.encode(one.reply + tokenizer.eos_token * one.ends, add_special_tokens=False)
        rows.append(torch.tensor(prompt + reply))
        starts.append(len(prompt))
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    in_reply = torch.zeros_like(ids, dtype=torch.bool)
    for row, start in enumerate(starts):
        in_reply[row, start : len(rows[row])] = True
    hidden = model.get_decoder()(input_ids=ids, use_cache=False).last_hidden_state
    logits = model.get_output_embeddings()(hidden[:, :-1][in_reply[:, 1:]]).float()
    return logits / getattr(model.config, "logits_scaling", 1), ids[in_reply]
