"""The batching HTTP client. It needs only the standard library."""

from streameval.client.client import Client

__all__ = ["Client"]
