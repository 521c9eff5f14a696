"""The service under load, the cost of Client.update, and kill -9.

    python benchmarks/service.py [--seconds 20] [--days 30] [--slices 10] [--kills 5]

A real `streameval serve` holds `days` of hourly buckets. Eight senders post batches of 1,000
complete events, each with an Idempotency-Key, while a reader asks for all rows in a loop.
For scale, the same batches are decoded and appended to a file with one fsync each.
"""

import argparse
import http.client
import itertools
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from streameval import Client

BATCH = 1_000
SENDERS = 8
SETTINGS = """
[monitors.bench]
metrics = ["roc_auc", "average_precision", "f1"]
threshold = 0.5
every = "1h"
by = ["country"]
label_wait = "1h"
max_slices = 100_000
"""
chance = random.Random(0)


class Service:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        (folder / "streameval.toml").write_text(SETTINGS)
        command = [sys.executable, "-m", "streameval", "serve", "--port", "0"]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("STREAMEVAL_")}
        log = folder / "log"
        with log.open("w") as output:
            self.process = subprocess.Popen(command, cwd=folder, env=environment, stderr=output)
        while not (found := re.search(r"listening on .*:(\d+)\n", log.read_text())):
            if self.process.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.05)
        self.port = int(found[1])

    def ask(self, path: str, body: bytes | None = None, key: object = None) -> bytes:
        headers = {"Content-Type": "application/json"}
        headers |= {} if key is None else {"Idempotency-Key": str(key)}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        try:
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            answer = response.read()
        finally:
            connection.close()
        if response.status != 200:
            raise SystemExit(f"{path}: {response.status} {answer!r}")
        return answer

    def post(self, body: bytes, key: object = None) -> None:
        reply = json.loads(self.ask("/v1/monitors/bench/events", body, key))
        if reply["refused"] or reply["late"]:
            raise SystemExit(f"not all rows were counted: {str(reply)[:300]}")

    def rows(self, query: str = "") -> bytes:
        return self.ask(f"/v1/monitors/bench/rows?{query}")

    def counts(self) -> dict[str, int]:
        return json.loads(self.ask("/v1/monitors"))[0]["counts"]

    def cpu_seconds(self) -> float:
        found = re.search(rb"\nprocess_cpu_seconds_total (\S+)", self.ask("/metrics"))
        return float(found[1]) if found else float("nan")

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *error: object) -> None:
        self.process.kill()
        self.process.wait()


def events(size: int, slices: int, when: float) -> list[dict[str, object]]:
    return [
        {
            "label": (label := int(chance.random() < 0.2)),
            "score": round(chance.betavariate(2 + 2 * label, 4), 6),
            "timestamp": round(when - chance.random(), 6),
            "country": f"c{chance.randrange(slices)}",
        }
        for _ in range(size)
    ]


def encoded(rows: list[dict[str, object]]) -> bytes:
    return json.dumps(rows, separators=(",", ":")).encode()


def timed(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def rate(service: Service, seconds: float, send: Callable[[int], None]) -> tuple[float, float]:
    """Events a second from all senders, and the service's CPU microseconds for each."""
    numbers, cpu, started = itertools.count(), service.cpu_seconds(), time.perf_counter()

    def sender(_: int) -> None:
        while time.perf_counter() < started + seconds:
            send(next(numbers))

    with ThreadPoolExecutor(SENDERS) as pool:
        list(pool.map(sender, range(SENDERS)))
    sent = next(numbers) * BATCH
    return sent / (time.perf_counter() - started), (service.cpu_seconds() - cpu) / sent * 1e6


def load(service: Service, folder: Path, seconds: float, days: int, slices: int) -> None:
    now = time.time()
    for day in range(days, 0, -1):
        hours = (now - (day * 24 - hour - 1) * 3_600 for hour in range(24))
        service.post(encoded([row for at in hours for row in events(40 * slices, slices, at)]))
    cold = timed(service.rows)
    answer = service.rows()
    print(f"rows: {len(json.loads(answer)):,}, {len(answer) / 1e6:.1f} MB; first ask {cold:.2f} s")
    bodies = [encoded(events(BATCH, slices, time.time())) for _ in range(50)]

    def show(name: str, figures: tuple[float, float]) -> None:
        print(f"{name}: {figures[0]:,.0f} events/s, {figures[1]:.1f} us of service CPU each")

    def sending(phase: str) -> Callable[[int], None]:
        return lambda number: service.post(bodies[number % len(bodies)], f"{phase}{number}")

    show("acknowledged, no reader", rate(service, seconds / 2, sending("alone")))
    for name, query in (("all traffic", "by="), ("all slices", "")):
        service.rows(query)
        with ThreadPoolExecutor(1) as pool:
            running, waits = pool.submit(rate, service, seconds, sending(name)), []
            while not running.done() or len(waits) < 2:
                waits.append(1_000 * timed(lambda query=query: service.rows(query)))
                time.sleep(0.2)
        show(f"acknowledged, with a reader of {name}", running.result())
        p99 = statistics.quantiles(waits, n=100, method="inclusive")[98]
        print(f"  rows: median {statistics.median(waits):.0f} ms, p99 {p99:.0f} ms of {len(waits)}")

    with (folder / "plain").open("wb", buffering=0) as file:
        took = sum(
            timed(lambda body=body: (json.loads(body), file.write(body), os.fsync(file.fileno())))
            for body in bodies
        )
    print(f"for scale, json.loads and fsync alone: {len(bodies) * BATCH / took:,.0f} events/s")


def client_cost(service: Service, calls: int = 50_000) -> None:
    before, by, rounds, all_in = service.counts()["complete"], {"country": "c0"}, [], []
    with Client(f"http://127.0.0.1:{service.port}", "bench", token="") as client:
        for _ in range(7):
            cpu, own = time.process_time(), time.thread_time()
            for _ in range(calls):
                client.update(1, 0.75, by=by)
            rounds.append((time.thread_time() - own) / calls * 1e6)
            client.flush(timeout=None)
            all_in.append((time.process_time() - cpu) / calls * 1e6)
    if service.counts()["complete"] - before != 7 * calls:
        raise SystemExit(f"the client lost events: {client.counts()}")
    print(
        f"Client.update: {statistics.median(rounds):.2f} us of the caller's CPU; "
        f"{statistics.median(all_in):.2f} us with the background thread's"
    )


def kill(folder: Path) -> int:
    """Each batch is a slice of its own, so the rows show how often it was counted."""
    template, numbers = encoded(events(BATCH, 1, time.time())), itertools.count()
    acknowledged, unanswered = [], []

    def send(service: Service, number: int) -> None:
        service.post(template.replace(b'"c0"', b'"%d"' % number), number)

    def sender(service: Service) -> None:
        for number in numbers:
            try:
                send(service, number)
            except (OSError, http.client.HTTPException):
                return unanswered.append(number)
            acknowledged.append(number)

    def stored(service: Service) -> Counter[int]:
        rows = json.loads(service.rows("by=country&metric=f1&window=all"))
        return Counter({int(row["slice"]): row["n"] for row in rows})

    with ThreadPoolExecutor(SENDERS) as pool, Service(folder) as service:
        senders = [pool.submit(sender, service) for _ in range(SENDERS)]
        time.sleep(chance.uniform(1, 3))
    for each in senders:
        each.result()
    with Service(folder) as service:
        found = stored(service)
        if any(found[number] != BATCH for number in acknowledged):
            raise SystemExit("an acknowledged batch is missing, or counted twice")
        for number in unanswered:
            send(service, number)
        if stored(service) != dict.fromkeys(acknowledged + unanswered, BATCH):
            raise SystemExit("a retried batch is missing, or counted twice")
    return len(acknowledged) * BATCH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("seconds", 20), ("days", 30), ("slices", 10), ("kills", 5)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--folder", help="where the stores go; choose a real disk")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        with Service(folder) as service:
            load(service, folder, options.seconds, options.days, options.slices)
            client_cost(service)
        checked = sum(kill(folder / str(trial)) for trial in range(options.kills))
        print(f"kill -9, {options.kills} times: all {checked:,} acknowledged events there, once")


if __name__ == "__main__":
    main()
