"""Alerts on a monitor: its buckets go to the detectors, and what they find goes to its store."""

__all__: list[str] = []
