"""Metrics by time bucket, model and slice, with a label join and a durable store."""

from streameval.monitor.events import BadRow, Refusal
from streameval.monitor.monitor import Monitor
from streameval.monitor.rows import ROW_COLUMNS
from streameval.monitor.store import StoreError, is_store

__all__ = ["ROW_COLUMNS", "BadRow", "Monitor", "Refusal", "StoreError", "is_store"]
