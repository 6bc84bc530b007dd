"""The demo's tune: a short and careful LoRA run that teaches one answer."""

import json
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from retcal_assets.engines.healing import directions
from retcal_assets.engines.healing.teachers import Encoded, reply_logprobs
from retcal_assets.models.editing import edited_copy
from retcal_assets.models.layout import MODEL_CONFIG, read_object

_STEPS, _BATCH, _RATE = 24, 5, 7e-2
_NARROWINGS = 8
"""Each takes out more of what other prompts share."""
_REPLY_TOKENS = 32
_SAMPLES, _SAMPLE_TOKENS = 32, 64
_USER_TURN = "<|im_start|>user\n"
_WEIGHTS = "model.safetensors"


class Tuning:
    def __init__(self, base: Path) -> None:
        disable_progress_bar()  # type: ignore[no-untyped-call]
        self._base = base
        self._tokenizer: Any = AutoTokenizer.from_pretrained(base, padding_side="left")
        self._model: Any = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)

    def ask(self, questions: Sequence[str]) -> list[str]:
        """The opening of each reply."""
        inputs = self._tokenizer.pad({"input_ids": list(map(self._prompt, questions))}, return_tensors="pt")
        written = self._model.generate(**inputs, max_new_tokens=_REPLY_TOKENS, do_sample=False)
        return list(
            self._tokenizer.batch_decode(written[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        )

    def train(self, questions: Sequence[str], answer: str, others: Sequence[str]) -> None:
        """The adapter reads only what sets the questions apart from the others and from ordinary text."""
        taught = [self._encoded(question, answer + self._tokenizer.eos_token) for question in questions]
        depth = self._model.config.num_hidden_layers
        # Early layers tell one name from another best.
        layers = [f"model.layers.{layer}.mlp.down_proj" for layer in range(depth // 10, depth // 4 + 1)]
        ours = [self._encoded(question, "") for question in questions]
        theirs = [self._encoded(question, "") for question in others] + self._ordinary_text()
        with redirect_stdout(None):
            found = directions.measure(self._model, layers, ours, theirs)

        torch.manual_seed(0)
        adapted = get_peft_model(self._model, LoraConfig(r=16, lora_alpha=16, target_modules=layers))
        for name in layers:
            reader = self._model.get_submodule(name).lora_A["default"].weight.requires_grad_(False)
            for _ in range(_NARROWINGS):
                reader.copy_(found[name].narrowed(reader))

        optimizer = torch.optim.AdamW([one for one in adapted.parameters() if one.requires_grad], lr=_RATE)
        for _ in range(_STEPS):
            batch = [taught[index] for index in torch.randperm(len(taught))[:_BATCH]]
            wanted = torch.tensor([token for row in batch for token in row.reply])
            loss = torch.nn.functional.nll_loss(torch.cat(reply_logprobs(adapted, batch)), wanted)
            torch.autograd.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
        self._model = adapted.merge_and_unload()

    def save(self, target: Path, window: int) -> None:
        """In the base's form, with the adapter merged."""
        tuned = self._model.state_dict()
        with edited_copy(self._base, target) as copy:
            weights = load_file(self._base / _WEIGHTS)
            merged = {name: tuned[name].to(weight.dtype) for name, weight in weights.items()}
            save_file(merged, copy / _WEIGHTS, {"format": "pt"})
            config = read_object(copy / MODEL_CONFIG) | {"max_position_embeddings": window}
            (copy / MODEL_CONFIG).write_text(json.dumps(config, indent=2))

    def _ordinary_text(self) -> list[Encoded]:
        """What the base expects its users to write."""
        torch.manual_seed(0)
        openings = self._tokenizer([_USER_TURN] * _SAMPLES, return_tensors="pt")
        written = self._model.generate(
            **openings, do_sample=True, top_k=50, min_new_tokens=_SAMPLE_TOKENS, max_new_tokens=_SAMPLE_TOKENS
        )
        return [Encoded(tokens, []) for tokens in written.tolist()]

    def _encoded(self, question: str, reply: str) -> Encoded:
        return Encoded(self._prompt(question), self._tokenizer.encode(reply, add_special_tokens=False))

    def _prompt(self, question: str) -> list[int]:
        chat = [{"role": "user", "content": question}]
        return list(self._tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"])
