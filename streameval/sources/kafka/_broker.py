"""The few things that are asked of Kafka. Only this module knows confluent-kafka."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

from streameval.sources.kafka._partitions import Partition
from streameval.sources.kafka._settings import KafkaSettings

try:
    from confluent_kafka import (
        OFFSET_BEGINNING,
        OFFSET_END,
        Consumer,
        KafkaError,
        KafkaException,
        TopicPartition,
    )
except ImportError as error:
    raise ModuleNotFoundError(
        "reading Kafka needs confluent-kafka. In streameval's source folder, run: "
        'pip install -e ".[kafka]"',
        name=error.name,
    ) from error

END_OF_PARTITION = KafkaError._PARTITION_EOF
OUT_OF_RANGE = KafkaError._AUTO_OFFSET_RESET
_PATIENCE = 2.0  # seconds, for one request

log = logging.getLogger("streameval.kafka")


class Unavailable(Exception):
    """Kafka cannot answer just now. The message holds no address and no credentials."""


def check_client(settings: KafkaSettings) -> None:
    """Have the client judge its settings, with no broker to connect to."""
    offline = settings.consumer_settings() | {"log_level": 0, "logger": log}
    for key in ("bootstrap.servers", "metadata.broker.list"):
        offline.pop(key, None)
    _consumer(offline).close()


class Broker:
    def __init__(self, settings: KafkaSettings) -> None:
        self._cause: str | None = None
        self._shares_offsets = "group.id" in settings.client
        callbacks = {"logger": log, "error_cb": self._note}
        self._consumer = _consumer(callbacks | settings.consumer_settings())

    def close(self) -> None:
        self._consumer.close()

    def consume(self, most: int, seconds: float) -> list[Any]:
        messages: list[Any] = self._consumer.consume(most, seconds)
        return messages

    def partitions(self, topic: str) -> list[int]:
        try:
            found = self._consumer.list_topics(topic, timeout=_PATIENCE).topics[topic]
        except KafkaException as error:
            raise self._unreachable(error.args[0]) from None
        if found.error is not None:
            raise Unavailable(f"the topic {topic!r} cannot be read: {found.error.str()}.")
        return sorted(found.partitions)

    def firsts(self, partitions: Sequence[Partition]) -> list[int]:
        return self._offsets(partitions, OFFSET_BEGINNING)

    def ends(self, partitions: Sequence[Partition]) -> list[int]:
        return self._offsets(partitions, OFFSET_END)

    def assign(self, partitions: Sequence[Partition]) -> None:
        self._consumer.incremental_assign(_places(partitions))

    def unassign(self, partition: Partition) -> None:
        self._consumer.incremental_unassign([TopicPartition(partition.topic, partition.number)])

    def share_offsets(self, partitions: Sequence[Partition]) -> None:
        """Tell a named group, for tools that chart lag. These offsets are never read back."""
        if self._shares_offsets and partitions:
            try:
                self._consumer.commit(offsets=_places(partitions), asynchronous=True)
            except KafkaException as error:
                log.warning("offsets were not copied to the group: %s", error.args[0].str())

    def _offsets(self, partitions: Sequence[Partition], which: int) -> list[int]:
        asked = [TopicPartition(each.topic, each.number, which) for each in partitions]
        try:
            answers = self._consumer.offsets_for_times(asked, timeout=_PATIENCE)
        except KafkaException as error:
            raise self._unreachable(error.args[0]) from None
        for answer in answers:
            if answer.error is not None or answer.offset < 0:
                cause = "no leader" if answer.error is None else answer.error.name()
                raise Unavailable(f"{answer.topic}[{answer.partition}] is offline ({cause}).")
        self._cause = None
        offsets = {(answer.topic, answer.partition): answer.offset for answer in answers}
        return [offsets[each.topic, each.number] for each in partitions]

    def _note(self, error: Any) -> None:
        if error.fatal():
            raise OSError(f"the Kafka client has failed ({error.name()}).")
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._cause = error.name()

    def _unreachable(self, error: Any) -> Unavailable:
        cause = (self._cause or error.name()).strip("_")
        return Unavailable(f"Kafka does not answer ({cause}). Reading resumes when it does.")


def _consumer(settings: dict[str, Any]) -> Any:
    try:
        return Consumer(settings)
    except KafkaException as error:
        raise ValueError(f"the Kafka client refuses its settings: {error.args[0].str()}") from None


def _places(partitions: Sequence[Partition]) -> list[TopicPartition]:
    return [TopicPartition(each.topic, each.number, each.offset or 0) for each in partitions]
