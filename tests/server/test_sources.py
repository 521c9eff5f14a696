from streameval.server import _sources as sources
from streameval.sources._health import Health
from tests.server.running import FRAUD, events, eventually, serving


class Flaky:
    """Fails on its first run, and feeds the monitor on its second."""

    def __init__(self, monitor, table):
        self.monitor, self.runs = monitor, 0
        self.state = Health(lag={"scores": 7})

    def health(self):
        return self.state

    def run(self, stop):
        self.runs += 1
        if self.runs == 1:
            raise RuntimeError("a hiccup")
        with self.monitor.feed(advance=False):
            self.monitor.update_many(events(5))
        self.state = Health("the broker is away", self.state.lag, records=5)
        stop.wait()


def test_a_source_is_restarted_reports_its_health_and_owns_the_clock(tmp_path, monkeypatch):
    monkeypatch.setitem(sources.SOURCES, "flaky", Flaky)
    monkeypatch.setattr(sources, "_SECONDS_TO_RESTART", 0.01)
    with serving(FRAUD + "[monitors.fraud.flaky]", tmp_path) as served:
        eventually(lambda: 'records_total{monitor="fraud",source="flaky"} 5' in metrics(served))
        served.post("fraud", events(1, hour=9))
        health = served.get("/healthz").json()
        assert 'source_up{monitor="fraud",source="flaky"} 0' in metrics(served)
        assert 'lag_records{monitor="fraud",source="flaky",topic="scores"} 7' in metrics(served)
        assert {row["status"] for row in served.read("rows")} == {"provisional"}
        assert served.read("refused") == []
    assert health["status"] == "degraded"
    assert health["monitors"]["fraud"]["problems"] == {"flaky": "the broker is away"}


def metrics(served):
    return served.get("/metrics").text
