"""Who gets which key, which model answers, and the ways in which servers differ."""

import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import openai
import pytest

from retcal_assets.engines.protocol import OWN_SAMPLING, EngineSpec
from retcal_assets.engines.served.engine import ServedEngine
from retcal_assets.engines.trials import TRIALS
from retcal_assets.errors import RetcalError
from retcal_assets.models.aliases import is_alias
from retcal_assets.models.client import Client
from retcal_assets.models.server import Server, find_server, require_distinct, require_same, same_model
from retcal_assets.tasks import Message, Prompt

TWO_MODELS = {"data": [{"id": "base"}, {"id": "tuned"}]}
QUESTION = Prompt("q", (Message("user", "Say it."),))


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        pages = self.server.pages
        self.send(200 if self.path in pages else 404, pages.get(self.path))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.send(*self.server.answer(request))


def reply(model, text="It is 4."):
    choice = {"message": {"content": text}, "finish_reason": "stop"}
    return 200, {"model": model, "choices": [choice], "usage": {"completion_tokens": 3}}


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(models=TWO_MODELS, answer=lambda request: reply(request["model"])):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            server.pages, server.answer, server.requests = {"/v1/models": models}, answer, []
            server.url = f"http://127.0.0.1:{server.server_port}/v1"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


def engine_for(source):
    return ServedEngine(EngineSpec("served", Path(), None, "float32", 8, server=find_server(source)), "cpu")


def ask(engine, prompt=QUESTION):
    return engine.generate([prompt], lambda _: None)[0].text


@pytest.fixture
def sent(monkeypatch):
    """The requests that a client makes. They end in this process, and reach no network."""
    requests = []

    def answer(request):
        requests.append(request)
        if request.url.path.endswith("moved"):
            return httpx2.Response(307, headers={"Location": "https://models.example/v1/models"})
        return httpx2.Response(200, json={})

    def offline(**options):
        return httpx2.Client(transport=httpx2.MockTransport(answer), follow_redirects=True, **options)

    monkeypatch.setattr(openai, "DefaultHttpxClient", offline)
    monkeypatch.setenv("RETCAL_API_KEY", "our-own-key")
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"private-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private-team\nauthorization: Bearer private-other")
    return requests


@pytest.mark.parametrize(
    "url",
    [
        "http://127.0.0.1:8000/v1",
        "http://api.openai.com/v1",
        "https://api.openai.com.example/v1",
        "https://models.example/api.openai.com",
    ],
)
def test_no_other_host_gets_anything_of_openai(sent, monkeypatch, url):
    Client(url).ask("models", once=True)
    monkeypatch.delenv("RETCAL_API_KEY")
    Client(url).chat({})
    assert [request.headers["Authorization"] for request in sent] == ["Bearer our-own-key", "Bearer none"]
    assert "private" not in str([request.headers.raw for request in sent])


@pytest.mark.parametrize("host", ["api.openai.com", "EU.api.openai.com"])
def test_openai_gets_its_own_key_and_a_redirect_carries_nothing_away(sent, host):
    Client(f"https://{host}/v1").ask("moved")
    first, second = sent
    assert [first.headers[name] for name in ("Authorization", "OpenAI-Organization", "OpenAI-Project")] == [
        "Bearer private-API_KEY",
        "private-ORG_ID",
        "private-PROJECT_ID",
    ]
    assert "private" not in str(second.headers.raw)


def test_a_placeholder_key_stays_a_word_in_replies(serve, monkeypatch):
    monkeypatch.setenv("RETCAL_API_KEY", "placeholder")
    server = serve(answer=lambda request: reply("base", "Use a placeholder."))
    assert ask(engine_for(f"{server.url}#base")) == "Use a placeholder."


@pytest.mark.parametrize(
    ("asked", "answered", "same"),
    [
        ("gpt-4o", "gpt-4o-2024-08-06", True),
        ("gpt-4", "gpt-4-0613", True),
        ("mistral-small-latest", "mistral-small-2503", True),
        ("tuned:latest", "tuned", True),
        ("models/Tuned", "tuned", True),
        ("tuned", "/srv/tuned.gguf", True),
        ("tuned", "base", False),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", False),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-08-06", False),
        ("tuned-2025-01-31", "tuned", False),
        ("llama-tuned", "llama", False),
        ("checkpoint", "checkpoint-1500", False),
        ("tuned:q4", "tuned:latest", False),
        ("us/model", "them/model", False),
        ("/runs/2/final", "/runs/1/final", False),
    ],
)
def test_which_names_are_aliases(asked, answered, same):
    assert is_alias(asked, answered) == same


@pytest.mark.parametrize(
    ("url", "model", "same"),
    [
        ("http://LOCALHOST:8000/v1/", "m", True),
        ("http://[::1]:8000", "m:latest", True),
        ("http://0.0.0.0:8000//v1", "m", True),
        ("http://127.0.0.1:8001/v1", "m", False),
        ("http://127.0.0.1:8000/other/v1", "m", False),
        ("http://127.0.0.1:8000/v1", "m-tuned", False),
    ],
)
def test_one_model_under_any_spelling(url, model, same):
    assert same_model(Server("http://127.0.0.1:8000/v1", "m", "{}"), Server(url, model, "{}")) == same


def test_one_url_twice_is_refused_before_any_request(serve, retcal):
    server = serve({"data": [{"id": "m"}]})
    other = f"http://localhost:{server.server_port}/#m"
    for second in (server.url, other):
        assert "are one model, 'm'" in retcal("check", server.url, second, code=2).err
    assert server.requests == []


def test_two_names_that_answer_as_one_snapshot_are_one_model(serve):
    server = serve({"data": [{"id": "m"}, {"id": "m-2025-01-31"}]}, lambda request: reply("m-2025-01-31"))
    arms = {name: find_server(server.url, name) for name in ("m", "m-2025-01-31")}
    assert ask(engine_for(f"{server.url}#m")) == "It is 4."
    with pytest.raises(RetcalError, match="are one model"):
        require_distinct(arms)


def test_an_answer_as_another_model_names_both(serve):
    server = serve(answer=lambda request: reply("base"))
    with pytest.raises(RetcalError, match="asked for the model 'tuned' and answered as 'base'"):
        ask(engine_for(f"{server.url}#tuned"))


def test_vllm_may_answer_under_its_first_name_but_not_for_an_adapter(serve):
    roots = {"first": "/base", "second": "/base", "adapter": "/lora"}
    models = [{"id": name, "root": root, "owned_by": "vllm"} for name, root in roots.items()]
    server = serve({"data": models}, lambda request: reply("first"))
    assert ask(engine_for(f"{server.url}#second")) == "It is 4."
    assert same_model(find_server(server.url, "first"), find_server(server.url, "second"))
    with pytest.raises(RetcalError, match="answered as 'first'"):
        ask(engine_for(f"{server.url}#adapter"))


def test_models_may_be_a_bare_list(serve):
    assert find_server(serve([{"id": "only"}]).url).model == "only"


def test_a_reasoning_model_gets_the_parameters_that_it_takes(serve):
    def answer(request):
        for name in ("max_tokens", "temperature", "frequency_penalty", "presence_penalty"):
            if name in request:
                return 400, {"error": {"param": name, "code": "unsupported_parameter"}}
        return reply("base")

    server = serve(answer=answer)
    engine = engine_for(f"{server.url}#base")
    assert [ask(engine), ask(engine)] == ["It is 4.", "It is 4."]
    assert len(server.requests) == 6
    assert server.requests[-1] == {"model": "base", "messages": QUESTION.chat(), "max_completion_tokens": 8}
    assert OWN_SAMPLING in engine.versions()


def test_refused_tools_are_never_dropped(serve):
    server = serve(
        answer=lambda request: (400, {"error": {"param": "tools", "code": "unsupported_parameter"}})
    )
    with pytest.raises(RetcalError, match="status 400"):
        ask(engine_for(f"{server.url}#base"), TRIALS["tools"])
    assert len(server.requests) == 1


def test_vllm_without_a_tool_parser_still_gets_the_tools(serve):
    def answer(request):
        return reply("m", "<tool_call>") if request.get("tool_choice", "auto") is None else (400, {})

    server = serve({"data": [{"id": "m", "owned_by": "vllm"}]}, answer)
    assert ask(engine_for(server.url), TRIALS["tools"]) == "<tool_call>"
    assert server.requests[-1]["tools"] == TRIALS["tools"].offered()["tools"]


def test_a_router_may_load_a_model_but_not_replace_it(serve):
    entry = {"id": "org/m", "owned_by": "llamacpp", "status": {"value": "unloaded"}}
    server = serve({"data": [entry]})
    props = {"model_path": "/a.gguf", "default_generation_settings": {"n_ctx": 2048}}
    server.pages["/props?model=org%2Fm"] = props
    pinned = find_server(server.url)
    entry |= {"status": {"value": "loaded"}, "meta": {"n_params": 5}}
    require_same(pinned)
    assert pinned.said["max_model_len"] == 2048
    props["model_path"] = "/b.gguf"
    with pytest.raises(RetcalError, match="model_path changed"):
        require_same(pinned)
