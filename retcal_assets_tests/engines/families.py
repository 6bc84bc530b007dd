"""Model families, and what a model of each writes, as its own chat template shows it.

The templates are those that TRL ships. They are read where they are installed.
"""

import json
import os
from dataclasses import dataclass
from importlib.metadata import distribution

from retcal_assets.engines.chat import Chat, load_tokenizer
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.engines.template import Template
from retcal_assets.tasks import Message, Prompt
from retcal_assets_tests.models import END, SPECIAL_TOKENS, edit_json, write_tokenizer

TEMPLATES = distribution("trl").locate_file("trl/chat_templates")
QUESTION = "Could you please send a short note to the people in each of these rooms?"
PARAMETERS = {
    "text": {"type": "string", "description": "What to say."},
    "room": {"type": "string", "description": "Where."},
    "copies": {"type": "integer", "description": "How many."},
    "urgent": {"type": "boolean", "description": "Whether it is."},
    "tags": {"type": "array", "items": {"type": "string"}, "description": "Its labels."},
    "paper": {"type": "object", "description": "Its size."},
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": "It does what its name says.",
            "parameters": {"type": "object", "properties": properties, "required": []},
        },
    }
    for name, properties in (("send_note", PARAMETERS), ("list_rooms", {}))
]
EOS = SPECIAL_TOKENS[END]
CHATML = ("<|im_end|>",)
DEEPSEEK = ("<\uff5cend\u2581of\u2581sentence\uff5c>",)
GEMMA_4 = ("<turn|>", "<|tool_response>")


@dataclass(frozen=True)
class Family:
    name: str
    template: str
    stops: tuple[str, ...]
    """The tokens at which its models stop. GLM stops at the next turn's header, which is not rendered."""
    thinks: bool = False
    calls: int = 0
    """How many calls its template writes in one turn. 2 stands for any number."""
    arguments_as_text: bool = False

    @property
    def source(self):
        return (TEMPLATES / f"{self.template}.jinja").read_text(encoding="utf-8")


FAMILIES = [
    Family("Qwen2.5", "qwen2_5", CHATML, calls=2),
    Family("Qwen3", "qwen3", CHATML, thinks=True, calls=2),
    Family("Qwen3-Coder", "qwen3_coder_v2", CHATML, calls=2),
    Family("Qwen3.5", "qwen3_5_think", CHATML, thinks=True, calls=2),
    Family("Qwen3.5", "qwen3_5_nothink", CHATML, thinks=True, calls=2),
    Family("Qwen3.8", "qwen3_8", CHATML, thinks=True, calls=2),
    Family("Gemma 3", "gemma3", ("<end_of_turn>",)),
    Family("Gemma 4", "gemma4_v5", GEMMA_4, thinks=True, calls=2),
    Family("Gemma 4", "gemma4_v10", GEMMA_4, thinks=True, calls=2),
    Family("gpt-oss", "gptoss", ("<|return|>", "<|call|>"), thinks=True, calls=1),
    Family("DeepSeek R1", "deepseekv3", DEEPSEEK, thinks=True, calls=2, arguments_as_text=True),
    Family("DeepSeek V3.1", "deepseekv3_v5", DEEPSEEK, calls=2, arguments_as_text=True),
    Family("DeepSeek V4.1", "deepseekv4_1_flash", DEEPSEEK, thinks=True, calls=2),
    Family("Llama 3", "llama3", ("<|eot_id|>",)),
    Family("Llama 3.1 and 3.2", "llama3_1", ("<|eot_id|>", "<|eom_id|>"), calls=1),
    Family("Llama 3.1 and 3.2", "llama3_2", ("<|eot_id|>", "<|eom_id|>"), calls=1),
    Family("Mistral 7B", "mistral", (EOS,)),
    Family("Mistral Medium 3.5 and Large 4", "mistral_medium_3_5", (EOS,), thinks=True, calls=2),
    Family("Mistral Medium 3.5 and Large 4", "mistral_large_4", (EOS,), thinks=True, calls=2),
    Family("GLM-4.5", "glm4moe", (), thinks=True, calls=2),
    Family("GLM-5", "glm5_3", (), thinks=True, calls=2),
    Family("Inkling", "inkling", ("<|content_model_end_sampling|>",), thinks=True, calls=2),
    Family("Muse", "muse_glimmer_v2", ("<|eot|>",), thinks=True, calls=2),
    Family("Laguna", "laguna_v4", ("</assistant>",), thinks=True, calls=2),
    Family("LFM2.5", "lfm2_2_5_v4", CHATML, thinks=True, calls=2),
    Family("Nemotron 3", "nemotron_3_nano", CHATML, thinks=True, calls=2),
    Family("OLMo 3 Instruct", "olmo3_instruct", (EOS,), calls=2),
    Family("OLMo 3 Think", "olmo3_think", (EOS,), thinks=True),
    Family("Phi-4", "phi4", CHATML),
    Family("Tiny Aya", "cohere2", ("<|END_OF_TURN_TOKEN|>",)),
    Family("SmolLM2", "smollm2", CHATML),
]


@dataclass(frozen=True)
class Completion:
    stored: str
    """As retcal's own engines store it."""
    logged: str
    """As another tool may log it: with its stop token, and without a marker that the prompt holds."""
    opened: bool


class Speaker:
    """Stands where a model of the family would: it writes what the template makes of a finished reply."""

    def __init__(self, family, folder, parser=None):
        write_tokenizer(folder, family.source)
        if parser:
            edit_json(folder / "tokenizer_config.json", response_template=parser)
        (folder / "config.json").write_text('{"model_type": "llama"}')
        self.family = family
        self.specs = {
            thinking: EngineSpec("transformers", folder, None, "float32", 64, thinking=thinking)
            for thinking in (False, True)
        }
        self.tokenizer = load_tokenizer(self.specs[False])
        self.chats = {thinking: Chat(spec) for thinking, spec in self.specs.items()}

    def says(self, content="", thought="", calls=()):
        thinking = bool(thought)
        # DeepSeek's older templates write calls, and have no place for the tools on offer.
        offered = calls and not self.family.arguments_as_text
        prompt = Prompt("task", (Message("user", QUESTION),), json.dumps(TOOLS) if offered else None)
        template = Template(self.family.source, self.tokenizer, thinking)
        asking, opener = template.render(prompt)
        whole = template.write([*prompt.chat(), self._message(content, thought, calls)], **prompt.offered())
        text = _continuation(asking.rpartition(QUESTION)[2], whole.rpartition(QUESTION)[2])
        if opener and "</think>" not in text:
            # The template drops a past turn's thinking, which the model did write.
            text = f"{thought}</think>{text}"
        stop = min((stop for stop in self.family.stops if stop in text), key=text.index, default="")
        assert bool(stop) == bool(self.family.stops)
        text = text.partition(stop)[0] if stop else text
        assert thought in text
        tokens = self.tokenizer.encode(text, add_special_tokens=False)
        stored = self.chats[thinking].generation(prompt, [*tokens, END]).text
        return Completion(stored, text + stop, bool(opener))

    def _message(self, content, thought, calls):
        message = {"role": "assistant", "content": content}
        if thought:
            message |= dict.fromkeys(("reasoning_content", "reasoning", "thinking"), thought)
        for number, (name, arguments) in enumerate(calls):
            written = json.dumps(arguments) if self.family.arguments_as_text else arguments
            call = {"id": f"call0000{number}", "type": "function"}
            message.setdefault("tool_calls", []).append(
                call | {"function": {"name": name, "arguments": written}}
            )
        return message


def _continuation(asking, whole):
    """What follows the prompt. The prompt may end in thinking markers that a finished turn lacks."""
    shared = os.path.commonprefix([asking, whole])  # noqa: RUF071 (these are no paths)
    if shared.rfind("<") > shared.rfind(">"):
        shared = shared.rpartition("<")[0]
    return whole.removeprefix(shared)
