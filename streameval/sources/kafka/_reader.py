"""The reading loop: records and their offsets go into the store in one commit."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from streameval._time import MISSING, now_micros, to_datetime
from streameval.sources._health import Health
from streameval.sources.kafka._broker import (
    END_OF_PARTITION,
    OUT_OF_RANGE,
    Broker,
    Unavailable,
    check_client,
    log,
)
from streameval.sources.kafka._partitions import Partition, watermark
from streameval.sources.kafka._records import check_columns, feed_records
from streameval.sources.kafka._settings import KafkaSettings

if TYPE_CHECKING:
    from streameval.monitor import Monitor

BATCH_RECORDS = 20_000
BATCH_SECONDS = 0.2
SURVEY_SECONDS = 1.0  # between looks at where the partitions end
DISCOVERY_SECONDS = 30.0  # between looks for new partitions
LOSS_SECONDS = 3_600.0  # how long skipped records stay a problem


class Reader:
    """Partitions are assigned, not shared out by a consumer group.

    A rebalance would hand one to a reader whose store does not know how far it was counted.
    """

    def __init__(self, monitor: Monitor, table: Mapping[str, Any]) -> None:
        self._monitor = monitor
        self._settings = KafkaSettings.parse(table)
        check_client(self._settings)
        check_columns(monitor, self._settings.columns)
        if self._settings.label_topics and monitor._settings.label_wait is None:
            raise ValueError("label_topics needs the monitor's label_wait, such as '3d'.")
        self._claim_shard()
        self._partitions: dict[tuple[str, int], Partition] = {}
        self._connected_since: float | None = None
        self._discovery_due = 0.0
        self._outage: str | None = "Kafka has not answered yet."
        self._faults: dict[str, str] = {}  # by partition
        self._loss: tuple[float, str] | None = None
        self._records = self._refused = 0
        self._publish()

    def health(self) -> Health:
        return self._health

    def run(self, stop: threading.Event) -> None:
        self._partitions, self._faults = {}, {}
        self._connected_since, self._discovery_due = None, 0.0
        survey_due = 0.0
        try:
            with closing(Broker(self._settings)) as broker:
                while not stop.is_set():
                    if time.monotonic() >= survey_due:
                        self._survey(broker)
                        survey_due = time.monotonic() + SURVEY_SECONDS
                        self._publish()
                    self._take(broker, broker.consume(BATCH_RECORDS, BATCH_SECONDS))
                    self._publish()
        finally:
            self._outage = "the Kafka reader has stopped."
            self._publish()

    def _claim_shard(self) -> None:
        """Under another split, a partition would be counted in two stores."""
        records, shard = self._monitor._records, "{}/{}".format(*self._settings.shard)
        with self._monitor.transaction():
            if (stored := records.get("kafka", "shard", shard)) != shard:
                raise ValueError(
                    f"the store has read shard {stored}, and shard is now {shard}. Name a new "
                    "store or, for a single reader, start from a merge of the stores."
                )
            records.put("kafka", "shard", shard)

    def _take(self, broker: Broker, messages: list[Any]) -> None:
        by_topic: dict[str, list[Any]] = {}
        events = []
        for message in messages:
            if message.error() is None:
                by_topic.setdefault(message.topic(), []).append(message)
            else:
                events.append(message)
        if not messages:
            return
        touched: dict[str, Partition] = {}
        bad = 0
        with self._monitor.transaction(), self._monitor.feed(advance=False):
            for topic in self._settings.all_topics:  # predictions first
                if topic in by_topic:
                    bad += self._count(topic, by_topic[topic], touched)
            for event in events:
                self._heed(broker, event, touched)
            self._save(touched.values())
        self._records += len(messages) - len(events)
        self._refused += bad

    def _count(self, topic: str, messages: list[Any], touched: dict[str, Partition]) -> int:
        times = feed_records(
            self._monitor,
            messages,
            self._settings.columns,
            only_labels=topic in self._settings.label_topics,
        )
        numbers = np.array([message.partition() for message in messages])
        for number in np.unique(numbers).tolist():
            rows, partition = np.flatnonzero(numbers == number), self._partitions[topic, number]
            partition.offset = messages[rows[-1]].offset() + 1
            if (latest := min(int(times[rows].max()), now_micros())) != MISSING:
                partition.time = latest if partition.time is None else max(partition.time, latest)
                partition.heard = time.time()
            touched[partition.name] = partition
            self._faults.pop(partition.name, None)
        return int(np.count_nonzero(times == MISSING))

    def _heed(self, broker: Broker, event: Any, touched: dict[str, Partition]) -> None:
        error = event.error()
        partition = self._partitions.get((event.topic(), event.partition()))
        if partition is None or not partition.assigned:
            log.warning("Kafka reports: %s", error.str())
        elif error.code() == END_OF_PARTITION:
            # Transaction markers take up offsets, so the end can lie past the last record.
            partition.offset = max(partition.offset or 0, event.offset())
            touched[partition.name] = partition
            self._faults.pop(partition.name, None)
        elif error.code() == OUT_OF_RANGE:
            broker.unassign(partition)
            partition.assigned = False
        else:
            log.warning("%s: %s", partition, error.str())
            self._faults[partition.name] = f"{partition} cannot be read ({error.name()})."

    def _survey(self, broker: Broker) -> None:
        """Ask where the partitions end. The clock moves only here, on a fresh answer."""
        try:
            if self._outage or time.monotonic() >= self._discovery_due:
                self._discover(broker)
            asked_at, partitions = time.time(), list(self._partitions.values())
            for partition, end in zip(partitions, broker.ends(partitions), strict=True):
                partition.end = end
            if waiting := [partition for partition in partitions if not partition.assigned]:
                self._start(broker, waiting)
        except Unavailable as outage:
            if str(outage) != self._outage:
                log.warning("%s", outage)
            self._outage, self._connected_since = str(outage), None
            return
        self._outage = None
        self._connected_since = self._connected_since or asked_at
        reached = watermark(partitions, asked_at, self._connected_since, self._settings.idle)
        if reached is not None:
            with self._monitor.transaction():
                self._monitor.advance(to_datetime(min(reached, now_micros())))
        broker.share_offsets([partition for partition in partitions if partition.assigned])

    def _discover(self, broker: Broker) -> None:
        for topic in self._settings.all_topics:
            for number in filter(self._settings.owns, broker.partitions(topic)):
                if (topic, number) not in self._partitions:
                    partition = Partition(topic, number)
                    if (position := self._monitor.position(partition.name)) is not None:
                        partition.restore(position)
                    self._partitions[topic, number] = partition
        if not self._partitions:
            number, shards = self._settings.shard
            raise Unavailable(f"the topics have too few partitions for shard {number}/{shards}.")
        self._discovery_due = time.monotonic() + DISCOVERY_SECONDS

    def _start(self, broker: Broker, partitions: list[Partition]) -> None:
        firsts = broker.firsts(partitions)
        with self._monitor.transaction():
            for partition, first in zip(partitions, firsts, strict=True):
                self._place(partition, first)
            self._save(partitions)
        ready = [partition for partition in partitions if not partition.overrun]
        broker.assign(ready)
        for partition in ready:
            partition.assigned = True

    def _place(self, partition: Partition, first: int) -> None:
        """Settle the offset to read from. Where records are skipped, say so."""
        end, reset = partition.end or 0, self._settings.reset
        if partition.offset is None:
            # A partition added to a topic that is being read holds nothing but news.
            known = f"kafka:{partition.topic}:"
            is_new_topic = not any(name.startswith(known) for name in self._monitor._positions())
            partition.offset = end if reset == "latest" and is_new_topic else first
        elif partition.overrun or partition.offset > end:
            fault = f"{partition} was read up to offset {partition.offset:,}, and is now shorter"
            partition.overrun, was_known = reset is None, partition.name in self._faults
            if partition.overrun:
                self._faults[partition.name] = (
                    f"{fault}. Set the client's auto.offset.reset to 'earliest' if the topic is "
                    "a new one, or to 'latest' if it was cut."
                )
                if not was_known:
                    log.error("%s", self._faults[partition.name])
            else:
                partition.offset = end if reset == "latest" else first
                self._report_loss(f"{fault}. Reading went on from its {reset} offset.")
        elif partition.offset < first:
            self._report_loss(
                f"Kafka deleted {first - partition.offset:,} records of {partition} before they "
                "were read. Keep the topic's records for longer."
            )
            partition.offset = first

    def _save(self, partitions: Iterable[Partition]) -> None:
        for partition in partitions:
            self._monitor._records.put("position", partition.name, partition.position())

    def _report_loss(self, message: str) -> None:
        log.error("%s", message)
        self._loss = time.monotonic() + LOSS_SECONDS, message

    def _publish(self) -> None:
        lag = Counter(dict.fromkeys(self._settings.all_topics, 0))
        for partition in self._partitions.values():
            lag[partition.topic] += partition.lag
        loss = self._loss[1] if self._loss and time.monotonic() < self._loss[0] else None
        problem = self._outage or next(iter(self._faults.values()), loss)
        self._health = Health(problem, dict(lag), self._records, self._refused)
