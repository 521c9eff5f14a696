"""A model server with several workers, whose labels come later and to any worker.

With the extra "server" installed, run each line in a terminal of its own, in this folder:

    streameval serve
    uvicorn app:app --workers 4
    python traffic.py

The dashboard is then at http://127.0.0.1:8080. As JSON, the metrics and what became of each event
("joined" should grow, and "refused" stay 0):

    curl 'http://127.0.0.1:8080/v1/monitors/fraud/rows?window=all&by='
    curl http://127.0.0.1:8080/v1/monitors
"""

import math
import os
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from pydantic import BaseModel

import streameval as se

# Each worker gets a client of its own; the service joins their predictions and labels by id.
client = se.Client(os.environ.get("STREAMEVAL_URL", "http://127.0.0.1:8080"), "fraud")


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    yield
    client.close()  # a worker that ends on a signal runs no exit handlers


app = FastAPI(lifespan=lifespan)


class Payment(BaseModel):
    amount: float
    country: str


class Outcome(BaseModel):
    id: str
    fraud: bool


def model(payment: Payment) -> float:
    """A stand-in for yours. A score is one number, such as predict_proba(X)[0, 1]."""
    return 1 - math.exp(-max(payment.amount, 0) / 500)


@app.post("/predict")
async def predict(payment: Payment) -> dict[str, str | float]:
    id, score = uuid.uuid4().hex, model(payment)
    client.predict(id, score, by={"country": payment.country})
    return {"id": id, "score": score, "worker": str(os.getpid())}


@app.post("/outcome")
async def outcome(known: Outcome) -> None:
    client.label(known.id, known.fraud)
