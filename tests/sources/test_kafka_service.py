import pytest

from tests.server.running import FRAUD, HOUR, START, events, eventually, serving
from tests.sources.kafka_cluster import Cluster


@pytest.fixture
def kafka():
    cluster = Cluster()
    yield cluster
    cluster.close()


def settings(topic, address):
    return f"""{FRAUD}
        [monitors.fraud.kafka]
        topics = ["{topic}"]
        client = {{ "bootstrap.servers" = "{address}" }}
    """


def test_the_service_reads_a_topic_and_shows_its_health(kafka, tmp_path):
    topic = kafka.topic()
    kafka.send(topic, [*events(100), b"{"])
    own = '{monitor="fraud",source="kafka"'
    with serving(settings(topic, kafka.address), tmp_path) as service:
        eventually(lambda: f"source_records_total{own}}} 101" in service.get("/metrics").text)
        text = service.get("/metrics").text
        assert f"source_refused_records_total{own}}} 1" in text
        assert f'source_lag_records{own},topic="{topic}"}} 0' in text
        # On a busy machine, one look at the brokers can time out.
        eventually(lambda: f"source_up{own}}} 1" in service.get("/metrics").text)
        eventually(lambda: service.get("/healthz").json()["status"] == "ok")
        [refused] = service.read("refused")
        assert (refused["topic"], refused["text"]) == (topic, "{")
        # Only the partitions move the clock.
        assert service.post("fraud", events(1, hour=5)).status_code == 200
        monitor = service.service.stations["fraud"].monitor
        assert eventually(lambda: monitor.clock).timestamp() < START + HOUR
        if kafka.is_mock:
            with kafka.frozen():
                eventually(lambda: service.get("/healthz").json()["status"] == "degraded")
                eventually(lambda: f"source_up{own}}} 0" in service.get("/metrics").text)
    kafka.send(topic, events(50))
    with serving(settings(topic, kafka.address), tmp_path) as service:
        eventually(lambda: service.read("rows", by="")[0]["n"] >= 150)
        assert service.read("rows", by="")[0]["n"] == 150


def test_a_misspelt_setting_stops_the_start(tmp_path):
    toml = settings("scores", "unused.invalid:9092") + "label_topic = []"
    with pytest.raises(ValueError, match="Did you mean 'label_topics'"), serving(toml, tmp_path):
        pass
