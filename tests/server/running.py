"""The service on loopback: in a thread of the test, or as the real command."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np

from streameval.server._listening import Server
from streameval.server._settings import load_settings

START = 1_735_689_600  # 2025-01-01
HOUR = 3_600
FRAUD = """
[monitors.fraud]
metrics = ["roc_auc", "f1"]
threshold = 0.5
every = "1h"
by = ["country"]
"""
EVENTS = "/v1/monitors/fraud/events"
READ, WRITE = "made-up-token-for-reading", "made-up-token-for-writing"
TOKENS = {"STREAMEVAL_READ_TOKEN": READ, "STREAMEVAL_WRITE_TOKEN": WRITE}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def events(size, hour=0, *, seed=0, skill=1.5, start=START):
    """Complete rows within one hour. The scores of positives are `skill` deviations higher."""
    chance = np.random.default_rng([seed, hour])
    labels = (chance.random(size) < 0.3).astype(int)
    scores = 1 / (1 + np.exp(0.75 - chance.normal(skill * labels)))
    return [
        {
            "label": int(label),
            "score": round(float(score), 3),
            "timestamp": start + hour * HOUR + row % 3_000,
            "country": "DE" if row % 3 else "FR",
        }
        for row, (label, score) in enumerate(zip(labels, scores, strict=True))
    ]


def eventually(look, seconds=60):
    """The first true value of `look()`."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def clean_environment(**more):
    return {k: v for k, v in os.environ.items() if not k.startswith("STREAMEVAL_")} | more


class Talking:
    def connect(self, url):
        self.url, self.port = url, int(url.rpartition(":")[2])
        self.http = httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False)

    def post(self, name, rows, key=None, headers=None):
        headers = {"Content-Type": "application/json"} | (headers or {})
        if key is not None:
            headers["Idempotency-Key"] = key
        body = rows if isinstance(rows, str | bytes) else json.dumps(rows)
        return self.http.post(f"/v1/monitors/{name}/events", content=body, headers=headers)

    def get(self, path, **more):
        return self.http.get(path, **more)

    def read(self, route, name="fraud", **query):
        reply = self.get(f"/v1/monitors/{name}/{route}", params=query)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def counts(self):
        return self.get("/v1/monitors").json()[0]["counts"]


@contextlib.contextmanager
def serving(toml, folder, env=None, port=0):
    (folder / "streameval.toml").write_text(toml)
    with started(load_settings(folder / "streameval.toml", None, port, env or {})) as served:
        yield served


@contextlib.contextmanager
def started(settings):
    server, served = Server(settings), Talking()
    served.connect(server.url)
    served.service = server.service
    thread = threading.Thread(target=server.serve_until_stopped)
    thread.start()
    try:
        with served.http:
            eventually(lambda: server.started)
            yield served
    finally:
        server.stop()
        thread.join()


class Process(Talking):
    """`streameval serve`. Each start takes a free port: the last one may have gone."""

    def __init__(self, toml, folder, command=("serve",)):
        if toml is not None:
            (folder / "streameval.toml").write_text(toml)
        self.folder, self.command = folder, command

    def start(self):
        log = self.folder / "service.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "streameval", *self.command, "--port", "0"],
                cwd=self.folder,
                env=clean_environment(),
                stderr=output,
            )

        def url():
            assert self.process.poll() is None, log.read_text()
            return re.search(r"listening on (\S+)\n", log.read_text())

        self.connect(eventually(url)[1])
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.http.close()
        self.kill()


@contextlib.contextmanager
def mock_server(answer):
    """Yields a URL. Each POST there gets `answer(headers, body)`: a status and a JSON value."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            reply = answer(self.headers, self.rfile.read(int(self.headers["Content-Length"])))
            if reply is not None:  # else the connection just closes
                self.send_response(reply[0])
                self.send_header("Location", "/moved")
                self.end_headers()
                self.wfile.write(json.dumps(reply[1]).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
