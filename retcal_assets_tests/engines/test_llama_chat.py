"""A GGUF file is asked what its parent is asked, and whatever it writes is a reply."""

import json
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

import gguf
import httpx2
import pytest

from retcal_assets.engines.chat import Chat, load_tokenizer
from retcal_assets.engines.dates import as_on_fixed_date
from retcal_assets.engines.formats.served_format import ServedFormat, ServedOpener
from retcal_assets.engines.llama_cpp.chat import default_variables
from retcal_assets.engines.llama_cpp.engine import LlamaEngine
from retcal_assets.engines.protocol import LLAMA_CPP, SERVED, EngineSpec
from retcal_assets.engines.served.engine import ServedEngine
from retcal_assets.engines.tiny_model import GGUF_NAME, write_tiny_model
from retcal_assets.engines.trials import ROUND_TRIP, TOOL_CHATS, TRIALS
from retcal_assets.errors import RetcalError
from retcal_assets.models.server import Server, find_server
from retcal_assets.scoring.health import Written, leaked_tokens
from retcal_assets.tasks import Message, Prompt
from retcal_assets_tests.driver import free_port, wait_for
from retcal_assets_tests.engines.families import FAMILIES
from retcal_assets_tests.engines.test_gguf import program
from retcal_assets_tests.models import edit_json

SOURCES = {family.template: family for family in FAMILIES}
QUESTION = TRIALS["a question"]
PREFILLED = Prompt("prefilled", (*QUESTION.messages, Message("assistant", "ANSWER: ")))
_ROUND_TRIP = TOOL_CHATS[ROUND_TRIP].with_arguments_as_text()
AFTER_TOOL = replace(TRIALS["tools"], messages=tuple(map(Message.from_dict, _ROUND_TRIP)))
# Its Jinja lacks something that these use.
BEYOND_LLAMA_CPP = ("deepseekv4_1_flash", "inkling", "olmo3_instruct")
NO_ROUND_TRIP = {"mistral_medium_3_5": "Not enough arguments", "glm5_3": "Callee is not a function"}
servers = pytest.mark.servers


def ignore(_):
    pass


def tiny_pair(folder, template, thinking=None):
    """The specs of a folder and of its GGUF file."""
    write_tiny_model(folder, SOURCES[template].source)
    edit_json(folder / "tokenizer_config.json", bos_token="<|im_start|>")
    parent = EngineSpec("transformers", folder, None, "float32", 4, thinking=thinking, batch_size=1)
    return parent, replace(parent, engine=LLAMA_CPP, model=folder / GGUF_NAME)


@contextmanager
def running(spec):
    engine = LlamaEngine(spec, "cpu")
    try:
        yield engine
    finally:
        engine._server.stop()


@contextmanager
def served(spec):
    port = free_port()
    command = ["llama-server", "--model", spec.model, "--port", str(port), "--jinja", "--threads", "1"]
    with program(command, port) as url:
        wait_for(lambda: is_ready(url))
        yield replace(spec, engine=SERVED, server=find_server(f"{url}/v1"), retries=0)


def is_ready(url):
    return httpx2.get(f"{url}/health", trust_env=False).is_success


def make_it_write(spec, byte_token):
    """Whatever it is asked, the model then writes little but this token."""
    reader = gguf.GGUFReader(spec.model, "r+")
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    tensors["token_embd.weight"][:, 0] = 1000
    tensors["output.weight"][byte_token, 0] = 5
    reader.data.flush()


@pytest.mark.parametrize(
    ("template", "variables"),
    [
        ("gemma4_v10", {"enable_thinking": False}),
        ("qwen3_5_nothink", {"enable_thinking": False}),
        ("qwen3_5_think", {"enable_thinking": True}),
        ("llama3_1", {"date_string": "26 Jul 2024"}),
        ("llama3_2", {"date_string": "01 Jan 2025"}),
        ("smollm2", {}),
    ],
)
def test_a_templates_defaults(template, variables):
    assert default_variables(SOURCES[template].source) == variables


@pytest.mark.parametrize(
    ("written", "compared"),
    [
        ("Current date: 2031-03-09", "Current date: 2025-01-01"),
        ("Today Date: 08 Mar 2031", "Today Date: 01 Jan 2025"),
        ("Today's Date: March 10, 2031.", "Today's Date: January 01, 2025."),
        ("It is 2031-03-10, a day after 2031-03-09", "It is 2025-01-01, a day after 2024-12-31"),
        ("Trained until 2031-03-01", "Trained until 2031-03-01"),
    ],
)
def test_a_servers_clock_is_no_difference(written, compared):
    assert as_on_fixed_date(written, today=date(2031, 3, 9)) == compared


@servers
@pytest.mark.parametrize(
    ("template", "thinking"),
    [
        *((template, None) for template in SOURCES if template not in BEYOND_LLAMA_CPP),
        ("gemma4_v10", True),
        ("qwen3_5_think", False),
    ],
)
def test_a_file_gets_the_tokens_that_its_parent_gets(tmp_path, template, thinking):
    parent, converted = tiny_pair(tmp_path, template, thinking)
    chat = Chat(parent)
    prompts = [PREFILLED, *TRIALS.values()]
    with running(converted) as engine:
        if template in NO_ROUND_TRIP:
            with pytest.raises(RetcalError, match=NO_ROUND_TRIP[template]):
                engine._encode(AFTER_TOOL)
        else:
            prompts.append(AFTER_TOOL)
        for prompt in prompts:
            try:
                wanted = chat.encode(prompt)
            except RetcalError:
                assert prompt.offered()
                with pytest.raises(RetcalError, match="refuse"):
                    engine._encode(prompt)
            else:
                encoded = engine._encode(prompt)
                assert chat._decode(encoded.ids) == chat._decode(wanted)
                assert (encoded.ids, encoded.opener) == (wanted, chat._openers[prompt])


@servers
@pytest.mark.parametrize("template", ["gemma4_v10", "qwen3_5_nothink", "llama3_1", "llama3_2", "gptoss"])
def test_a_users_llama_server_writes_the_chat_that_the_parent_does(tmp_path, template):
    parent, converted = tiny_pair(tmp_path, template)
    wanted = load_tokenizer(parent).decode(Chat(parent).encode(QUESTION))
    with served(converted) as spec:
        assert ServedFormat(spec).trials["a question"] == wanted


@servers
@pytest.mark.parametrize("which", [0, 1], ids=["first byte", "second byte"])
def test_bytes_that_are_no_text_are_a_reply_that_leaks(tmp_path, which):
    parent, converted = tiny_pair(tmp_path, "smollm2")
    byte_token = load_tokenizer(parent).encode("é", add_special_tokens=False)[which]
    make_it_write(converted, byte_token)
    with running(converted) as engine:
        generations = engine.generate([QUESTION], ignore)
        (reading,) = engine.read([(QUESTION, "é")], ignore)
    with served(converted) as spec:
        generations += ServedEngine(spec, "cpu").generate([QUESTION], ignore)
    for generation in generations:
        assert (generation.text, generation.finish_reason) == ("\ufffd\ufffd\ufffd\ufffd", "length")
        assert leaked_tokens.flags(Written(generation.text))
    assert reading.top[:, 0].tolist() == [byte_token, byte_token]


class Shows:
    """Answers as a llama-server does when asked for its prompt."""

    def __init__(self, ending):
        self.prompt = f"{QUESTION.question}<|im_end|><|im_start|>assistant\n{ending}"

    def ask(self, path, request):
        return {"prompt": self.prompt}


@pytest.mark.parametrize(
    ("owner", "ending", "text", "cut", "stored"),
    [
        ("llamacpp", "<think>", "Count.</think>12", False, "<think>Count.</think>12"),
        ("llamacpp", "<think>", "Count", True, "<think>Count"),
        ("llamacpp", "<think>", "<think>\nCount", True, "<think>\nCount"),
        ("llamacpp", "<think>", "12", False, "12"),
        ("llamacpp", "", "12</think>12", False, "12</think>12"),
        ("someone", "", "Count.</think>12", False, "<think>Count.</think>12"),
        ("someone", "", "Count", True, "Count"),
    ],
)
def test_a_block_that_a_servers_prompt_opened_gets_its_marker(owner, ending, text, cut, stored):
    server = Server("http://127.0.0.1/v1", "m", json.dumps({"owned_by": owner}))
    assert ServedOpener(Shows(ending), server, None).restore(text, cut) == stored
