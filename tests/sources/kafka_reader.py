"""A Kafka reader to be killed: python -m tests.sources.kafka_reader STORE SETTINGS_AS_JSON"""

import json
import sys
import threading

from streameval.monitor import Monitor
from streameval.sources.kafka import KafkaSource
from streameval.sources.kafka import _reader as reader

if __name__ == "__main__":
    reader.BATCH_RECORDS, reader.SURVEY_SECONDS = 200, 0.05
    with Monitor.open(sys.argv[1]) as monitor:
        KafkaSource(monitor, **json.loads(sys.argv[2])).run(threading.Event())
