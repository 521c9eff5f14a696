"""Feeding a monitor from Kafka topics, each record once."""

from streameval.sources._refused import refused_records
from streameval.sources.kafka._source import KafkaSource

__all__ = ["KafkaSource", "refused_records"]
