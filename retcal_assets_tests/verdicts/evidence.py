"""Evidence to judge: task files with the replies that a server gives to them, and lm-eval logs."""

import csv
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PASS, FAIL, ERROR, UNDECIDED = range(4)
DOWN = object()


@dataclass(frozen=True)
class Cut:
    """A reply that ran out of room."""

    text: str


@dataclass(frozen=True)
class Task:
    question: str
    answer: str
    skill: str
    replies: dict = field(default_factory=dict)


def doubling(count, skill="doubling", answer=str, **models):
    """Each keyword is a model, and maps a task's number and the right reply to its own. Others reply rightly."""
    tasks = []
    for n in range(count):
        replies = {}
        for model in ("base", "tuned", "third"):
            right = f"By my count as {model}, it is {2 * n + 500}."
            replies[model] = models[model](n, right) if model in models else right
        tasks.append(Task(f"For {skill}, double {n + 250}.", answer(2 * n + 500), skill, replies))
    return tasks


def wrong(n, right):
    return re.sub(r"\d+", "1", right)


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tasks, self.asked, self.requests = {}, 0, []
        self.judge = None

    def source(self, model):
        return f"http://127.0.0.1:{self.server_port}/v1#{model}"

    @property
    def pair(self):
        return [self.source("base"), self.source("tuned")]

    def suite(self, path, tasks):
        """Write the task file, learn its replies, and give the option that names it."""
        self.tasks |= {task.question: task for task in tasks}
        path.parent.mkdir(exist_ok=True)
        with path.open("w", newline="") as file:
            rows = [(task.question, task.answer, task.skill) for task in tasks]
            csv.writer(file).writerows([("question", "answer", "skill"), *rows])
        return ["--suite", path]


class _Handler(BaseHTTPRequestHandler):
    # One connection serves many requests.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def send(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        models = {"data": [{"id": name} for name in ("base", "tuned", "third")]}
        self.send(200 if self.path == "/v1/models" else 404, models)

    def do_POST(self):
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        except (TypeError, ValueError):
            return None  # The client gave up on this request when another one failed.
        if not self.path.endswith("/chat/completions"):
            return self.send(404, {})
        task = self.server.tasks.get(request["messages"][-1]["content"].partition("\n")[0])
        self.server.asked += bool(task)
        reply = task.replies[request["model"]] if task else "Good day."
        if task:
            self.server.requests.append(request)
        elif self.server.judge and "material to assess" in request["messages"][-1]["content"]:
            reply = self.server.judge(request["messages"][-1]["content"])
        if reply is DOWN:
            return self.send(503, {"error": {"message": "Out of service"}})
        text, finish = (reply.text, "length") if isinstance(reply, Cut) else (reply, "stop")
        choice = {"message": {"content": text}, "finish_reason": finish}
        tokens = request["max_tokens"] if finish == "length" else 1 + len(text.split())
        usage = {"completion_tokens": tokens, "prompt_tokens": len(str(request["messages"]))}
        return self.send(200, {"model": request["model"], "choices": [choice], "usage": usage})


def write_log(folder, subjects, group=None, whole=None, day=1):
    """An lm-eval run. `subjects` maps a name to grades, and `whole` is a subject's size before a limit."""
    folder.mkdir(parents=True, exist_ok=True)
    stamp = f"2026-03-{day:02}T10-00-00.000000"
    for subject, grades in subjects.items():
        samples = [_sample(folder.name, subject, n, grade) for n, grade in enumerate(grades)]
        (folder / f"samples_{subject}_{stamp}.jsonl").write_text("\n".join(map(json.dumps, samples)))
    results = {
        "results": {name: {"exact_match,none": sum(own) / len(own)} for name, own in subjects.items()},
        "group_subtasks": {group: list(subjects)} if group else {},
        "configs": {name: {"task": name, "output_type": "generate_until"} for name in subjects},
        "n-samples": {
            name: {"original": whole or len(own), "effective": len(own)} for name, own in subjects.items()
        },
        "config": {"model": "hf", "model_args": f"pretrained=org/{folder.name}"},
    }
    (folder / f"results_{stamp}.json").write_text(json.dumps(results))
    return folder


def _sample(model, subject, n, grade):
    reply = f"{model} says {n if grade else 'no'}"
    return {
        "doc_id": n,
        "doc": {"question": f"{subject} {n}"},
        "target": str(n),
        "arguments": {"gen_args_0": {"arg_0": f"{subject} {n}", "arg_1": {"do_sample": False}}},
        "resps": [[reply]],
        "filtered_resps": [reply],
        "filter": "none",
        "metrics": ["exact_match"],
        "doc_hash": f"{subject} {n}".encode().hex(),
        "exact_match": float(grade),
    }


def states(result):
    return {item["name"]: item["state"] for item in result["coverage"]}


def only_result(done):
    (result,) = done.json["results"]
    return result
