from types import SimpleNamespace

from streameval.server import _sources as sources
from tests.server.running import FRAUD, events, eventually, serving


class Flaky:
    """Fails on its first run, and feeds the monitor on its second."""

    owns_clock = True

    def __init__(self, monitor, name):
        self.monitor, self.runs = monitor, 0
        self.state = SimpleNamespace(problem=None, lag={"scores": 7}, records=0, bad_records=0)

    def health(self):
        return self.state

    def run(self, stop):
        self.runs += 1
        if self.runs == 1:
            raise RuntimeError("a hiccup")
        with self.monitor.feed(advance=False):
            self.monitor.update_many(events(5))
        self.state.problem, self.state.records = "the broker is away", 5
        stop.wait()


def test_a_source_is_restarted_reports_its_health_and_owns_the_clock(tmp_path, monkeypatch):
    monkeypatch.setitem(sources.SOURCES, "flaky", lambda table: Flaky)
    monkeypatch.setattr(sources, "_SECONDS_TO_RESTART", 0.01)
    with serving(FRAUD + "[monitors.fraud.flaky]", tmp_path) as served:
        eventually(lambda: 'records_total{monitor="fraud",source="flaky"} 5' in metrics(served))
        served.post("fraud", events(1, hour=9))
        health = served.get("/healthz").json()
        assert 'source_up{monitor="fraud",source="flaky"} 0' in metrics(served)
        assert 'lag_records{monitor="fraud",source="flaky",topic="scores"} 7' in metrics(served)
        assert {row["status"] for row in served.read("rows")} == {"provisional"}
    assert health["status"] == "degraded"
    assert health["monitors"]["fraud"]["problems"] == {"flaky": "the broker is away"}


def metrics(served):
    return served.get("/metrics").text
