"""Several metrics fed by one call."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

from streameval.accumulators._lock import Lock
from streameval.accumulators._state import State
from streameval.metrics._base import Evaluator, Metric, not_a_metric, show
from streameval.metrics._names import build, parse_metric
from streameval.metrics._saved import seal


class Metrics(Evaluator):
    """A bundle, usually made with `+`. Results are dicts by name; `bundle[name]` is a live view.

    It starts from copies of its members, and holds and updates equal state once.
    """

    def __init__(self, metrics: Iterable[Evaluator | str]) -> None:
        members = list(_flatten([metrics] if isinstance(metrics, str | Metric) else metrics))
        if not members:
            raise ValueError("a bundle needs at least one metric.")
        state = State([metric._spec for metric in members])
        dumps: dict[Any, bytes] = {}
        for metric in members:
            metric._check_plain()
            with metric._lock:
                held = metric._subject.copy()
            if metric._spec not in dumps:
                state[metric._spec].absorb(held)
            if held.n != state.n or dumps.setdefault(metric._spec, held.dump()) != held.dump():
                raise ValueError(
                    f"{metric.name} has counted other events than the rest of the bundle. "
                    "Bundle metrics before updating them."
                )
        self._bind(members, state, None)

    def _bind(self, members: Iterable[Metric], state: State, owner: Lock | None) -> None:
        self._attach(state, state, owner)
        self._members: dict[str, Metric] = {}
        for metric in members:
            if metric.name in self._members:
                raise ValueError(f"two metrics are called {metric.name!r}. Give one a name=.")
            self._members[metric.name] = metric._rebind(state, self._lock)

    def _rebind(self, state: State, owner: Lock | None = None) -> Self:
        twin = type(self).__new__(type(self))
        twin._bind(self, state, owner)
        return twin

    def _blank(self) -> Self:
        return type(self)(metric._blank() for metric in self)

    def _exact(self) -> Self:
        return type(self)(metric._exact() for metric in self)

    def _check_plain(self) -> None:
        for metric in self:
            metric._check_plain()

    def __iter__(self) -> Iterator[Metric]:
        return iter(self._members.values())

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __getitem__(self, name: str) -> Metric:
        if name not in self._members:
            raise KeyError(f"{name!r} is not in this bundle, which has {', '.join(self._members)}")
        return self._members[name]

    def _value(self, subject: State) -> dict[str, Any]:
        return {metric.name: metric._value(subject[metric._spec]) for metric in self}

    def _summary(self, subject: State, z: float) -> dict[str, Any]:
        return {metric.name: metric._summary(subject[metric._spec], z) for metric in self}

    def _settings(self) -> list[str]:
        return sorted(metric._settings() for metric in self)

    def _describe(self) -> list[dict[str, Any]]:
        return [metric._describe() for metric in self]

    def to_bytes(self) -> bytes:
        self._check_plain()
        with self._lock:
            payload = self._state.dump()
        return seal({"type": "metrics", "metrics": self._describe()}, payload)

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {show(value)}" for name, value in self.get().items())


def _flatten(metrics: Iterable[Evaluator | str]) -> Iterator[Metric]:
    for item in metrics:
        if isinstance(item, Metrics):
            yield from item
        elif isinstance(item, Metric | str):
            yield parse_metric(item) if isinstance(item, str) else item
        else:
            raise not_a_metric(item)


def restore(header: dict[str, Any], payload: bytes) -> Metrics:
    bundle = Metrics([build(description) for description in header["metrics"]])
    return bundle._rebind(State.load(bundle._state.specs, payload))
