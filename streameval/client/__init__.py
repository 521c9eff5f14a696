"""The batching HTTP client. It needs only the standard library."""

from streameval.client._client import Client

__all__ = ["Client"]
