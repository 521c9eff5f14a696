"""The running service's state: its monitors, and what requests share."""

import contextlib

from streameval.server._bodies import Budget
from streameval.server._collector import Collector
from streameval.server._reading import Readers
from streameval.server._replies import Refused
from streameval.server._settings import Settings
from streameval.server._station import Station
from streameval.server._vitals import Vitals


class Service:
    """Opens every store, or none."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.stations: dict[str, Station] = {}
        self.budget = Budget(settings.limits)
        self.readers = Readers()
        self.streams = 0
        self.vitals = Vitals(self)
        with contextlib.ExitStack() as opened:
            for own in settings.monitors:
                station = Station(own, settings, self.vitals.commits.labels(own.name).observe)
                self.stations[own.name] = station
                opened.callback(station.close)
            opened.callback(self.readers.close)
            self._opened = opened.pop_all()
        monitors = {name: station.monitor for name, station in self.stations.items()}
        collector = Collector(
            monitors,
            max_exported_slices=settings.limits.max_exported_slices,
            max_exported_rows=settings.limits.max_exported_rows,
        )
        self.vitals.registry.register(collector)
        self.stopping = False

    def station(self, name: str) -> Station:
        if name not in self.stations:
            known = ", ".join(self.stations)
            raise Refused(404, f"there is no monitor {name[:100]!r}. There are: {known}.")
        return self.stations[name]

    def start(self) -> None:
        for station in self.stations.values():
            station.start()

    def close(self) -> None:
        self.stopping = True
        self._opened.close()
