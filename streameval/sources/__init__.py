"""Logs and other feeds of events, as typed Arrow tables."""
