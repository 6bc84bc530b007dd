"""An OpenAI-compatible server on loopback that answers the scripted suite, and misbehaves when told to."""

import json
import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Server(ThreadingHTTPServer):
    """From request `after` on, the next `times` requests meet with `fault`."""

    request_queue_size = 64
    fault, after, times, root, asked, key = None, 0, 10**9, "/models/a", 0, None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}/v1"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def send(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        self.send(
            {"data": [{"id": "m", "root": self.server.root}]}, 200 if self.path == "/v1/models" else 404
        )

    def do_POST(self):
        try:
            server, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        except (TypeError, ValueError):
            return None  # The client gave up on this request when another one failed.
        server.asked, server.key = server.asked + 1, self.headers["Authorization"]
        fault = server.fault if server.after <= server.asked < server.after + server.times else None
        text = " ".join(message["content"] for message in request["messages"])
        number = re.search(r"number (\d+)", text)
        reply = {"message": {"content": f" {number and number[1]}"}, "finish_reason": "stop"}
        if fault == "dies":
            return self.connection.close()
        if fault == "stalls":
            return time.sleep(3)
        if fault in ("limits", "leaks"):
            return self.send({"error": f"Too much from {server.key}"}, 429 if fault == "limits" else 401)
        if fault == "swaps":
            server.root = "/models/b"
        reply |= {
            "null": {"message": {"content": None}},
            "filters": {"finish_reason": "content_filter"},
            "cuts replies": {"finish_reason": "length"},
        }.get(fault, {})
        usage = {
            "completion_tokens": 2,
            "prompt_tokens": min(len(text), 20 if fault == "cuts prompts" else 10**6),
        }
        return self.send(
            {"model": "other" if fault == "renames" else "m", "choices": [reply], "usage": usage}
        )


@contextmanager
def serving():
    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
