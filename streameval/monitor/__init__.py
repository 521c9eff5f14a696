"""Metrics by time bucket, model and slice, with a label join and a durable store."""

from streameval.monitor._events import BadRow, Refusal
from streameval.monitor._monitor import Monitor
from streameval.monitor._store import StoreError

__all__ = ["BadRow", "Monitor", "Refusal", "StoreError"]
