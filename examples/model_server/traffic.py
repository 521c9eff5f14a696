"""Send made-up payments to app.py, and afterwards the outcomes of nine in ten.

python traffic.py [URL] [PAYMENTS]
"""

import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

direct = build_opener(ProxyHandler({}))


def post(url: str, body: dict[str, Any]) -> Any:
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with direct.open(request, timeout=60) as reply:
        return json.load(reply)


def send(url: str = "http://127.0.0.1:8000", size: int = 2_000) -> list[dict[str, Any]]:
    """Returns the predictions that got an outcome."""
    chance = random.Random(0)
    payments = [
        {"amount": round(chance.expovariate(1 / 100), 2), "country": chance.choice(["DE", "FR"])}
        for _ in range(size)
    ]
    with ThreadPoolExecutor(8) as pool:
        predictions = list(pool.map(lambda payment: post(f"{url}/predict", payment), payments))
        settled = [
            prediction | {"fraud": chance.random() < prediction["score"]}
            for prediction in chance.sample(predictions, size * 9 // 10)
        ]
        list(pool.map(lambda outcome: post(f"{url}/outcome", outcome), settled))
    return settled


if __name__ == "__main__":
    outcomes = send(*sys.argv[1:2], *map(int, sys.argv[2:3]))
    print(f"{len(outcomes):,} outcomes sent, {sum(o['fraud'] for o in outcomes):,} of them fraud.")
