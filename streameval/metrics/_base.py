"""The base class of metrics, and the bundle that adding two of them makes.

A metric's subclass adds an accumulator's spec and a formula.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from streameval.accumulators._event import ITEMS, VALUES
from streameval.accumulators._lock import Lock
from streameval.accumulators._many_scores import ManyBins
from streameval.accumulators._own import OwnFunction
from streameval.accumulators._spec import Spec
from streameval.accumulators._state import State
from streameval.metrics._names import default_name, describe, parse_metric
from streameval.metrics._saved import pickled, seal
from streameval.metrics._sink import Sink, adopt_methods
from streameval.metrics._uncertainty import Summary, z_for


class Estimate(NamedTuple):
    """The metric's part of a row."""

    metric: str
    label: Any
    value: float
    low: float
    high: float
    error_bound: float

    @classmethod
    def of(cls, metric: str, label: Any, summary: Summary) -> "Estimate":
        value, least, most, _, low, high = summary
        bound = max(most - value, value - least) if least < most else 0.0
        return cls(metric, label, value, low, high, bound)


def pick(summary: Any, part: Callable[[Summary], Any]) -> Any:
    """Apply `part` to a Summary, or to each in nested dicts of them."""
    if isinstance(summary, dict):
        return {key: pick(inner, part) for key, inner in summary.items()}
    return part(summary)


def not_a_metric(given: Any) -> TypeError:
    if isinstance(given, type):
        return TypeError(f"{given.__name__} is a class. Call it, as in streameval.F1().")
    kind = type(given)
    library = kind.__module__.partition(".")[0]
    if library == "streameval":
        return TypeError(f"a {kind.__name__} is not a metric. Pass the metric inside it.")
    shown = f"{given!r:.60}" if library == "builtins" else f"{library}'s {kind.__name__}"
    return TypeError(f"{shown} is not a metric of streameval's. Pass one like streameval.F1().")


def check_alike(target: Any, other: Any) -> None:
    if type(other) is not type(target):
        raise TypeError(
            f"cannot merge a {type(other).__name__} into a {type(target).__name__}. "
            "Merge like with like."
        )
    if other._settings() != target._settings():
        raise ValueError(
            f"cannot merge {other._settings()} into {target._settings()}. "
            "Create both with the same arguments."
        )


class Evaluator(Sink):
    """What a metric and a bundle of metrics can both do."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        adopt_methods(cls)

    def _summary(self, subject: Any, z: float) -> Any:
        """A Summary, or dicts of them shaped like `_value`."""
        raise NotImplementedError

    def _rebind(self, state: State, owner: Lock | None = None) -> Self:
        """A twin over `state`, which holds all its specs. With `owner`'s lock, a read-only view."""
        raise NotImplementedError

    def _blank(self) -> Self:
        raise NotImplementedError

    def _check_plain(self) -> None:
        """Refuse if the state's weights mean something only beside their window."""
        raise NotImplementedError

    def _settings(self) -> Any:
        """What must be equal for a merge."""
        raise NotImplementedError

    def to_bytes(self) -> bytes:
        """Save the settings and state as bytes, which `streameval.from_bytes` loads."""
        raise NotImplementedError

    @property
    def n(self) -> int:
        """The number of events counted. An event of weight 0 is not counted."""
        return int(self._state.n)

    def bounds(self) -> Any:
        """Return `(low, high)`, limits on the error that comes from keeping scores in bins.

        The value computed from all the events at once is always between them. They are equal
        where `get()` is exact. For the uncertainty due to sampling, use `interval`.
        """
        with self._lock:
            summary = self._summary(self._subject, z_for(0.95))
        return pick(summary, lambda found: (found.least, found.most))

    def interval(self, level: float = 0.95) -> Any:
        """Return a confidence interval `(low, high)` for the value, at confidence `level`.

        It assumes that events are independent. Where `get()` gives a dict, so does this.
        """
        z = z_for(level)
        with self._lock:
            summary = self._summary(self._subject, z)
        return pick(summary, lambda found: (found.low, found.high))

    def merge(self, other: Self) -> Self:
        """Add the events of `other` to this object, and return this object.

        `other` must have the same class and arguments. It is not changed.
        """
        check_alike(self, other)
        other._check_plain()
        self._merge_state(other)
        return self

    def __add__(self, other: "Evaluator | str") -> "Metrics":
        """Bundle this with another metric, a bundle or a metric's name."""
        return Metrics([self, other])

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled(self.to_bytes(), self if isinstance(self, Metrics) else [self])


class Metric(Evaluator):
    """The base class of every metric, for annotations and `isinstance`.

    A metric counts events with `update` or `update_many`, and `get` returns its value so far.
    Metrics that have the following arguments all read them in the same way.

    Args:
        threshold: Makes a metric of labels take scores: `score >= threshold` is positive.
            With "top" it takes a score for each class, and predicts the highest.
        average: "binary" for two classes; "macro", "micro" or "weighted" to average over many;
            None for a dict by class.
        multilabel: Makes precision, recall, an F-score or Jaccard take sets of labels. Then
            `average` may also be "samples", and is "micro" by default.
        pos_label: The positive class, where the classes are not 0 and 1.
        labels: The classes, in the order of the columns of class scores.
        zero_division: The value to give, in place of NaN, where a ratio is undefined.
        max_bins: The most bins to keep scores in. None keeps every distinct score, and is exact.
        name: The metric's name in bundles and rows, in place of the default.
    """

    # A metric is also a stateless formula: `_value` and `_summary` read any accumulator of `_spec`.
    _family: str
    # 1 where greater is better, -1 where smaller is, 0 where nearer zero is or nothing is.
    _better: int = 1
    _range: tuple[float, float] = (0.0, 1.0)
    # The name as text, where that is not the class's name in snake case. It is not inherited.
    _stem: ClassVar[str]
    # The argument that follows "@" in the metric's name.
    _first_argument: ClassVar[str | None] = None
    # Those that follow it, each after a ":".
    _further_arguments: ClassVar[tuple[str, ...]] = ()
    # What a weight of 1 in the state is worth, where a result is a count.
    _unit = 1.0
    # The user's function, in a metric of their own.
    _own: OwnFunction | None = None
    # Whether it can take several kinds of prediction, and so has `_fitted`.
    _is_flexible = False
    # If not, a monitor also counts it over the predictions that have no label.
    _needs_label = True
    # Whether, given to a monitor as an object, it takes the threshold and pos_label that it lacks.
    _follows_monitor = False

    def __init__(self) -> None:
        raise TypeError("Metric is only the base class of metrics. Create one like F1().")

    def _declare(self, spec: Spec, name: str | None, **arguments: Any) -> None:
        """Start empty. `arguments` are the constructor's, as they are saved and compared."""
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise ValueError(f"name={name!r} is not a name. Pass text, or leave it out.")
        self._spec = spec
        self._arguments = arguments
        self._name = name
        self._bind(State([spec]), None)

    def _bind(self, state: State, owner: Lock | None) -> None:
        self._attach(state, state[self._spec], owner)

    def _replace_state(self, state: State) -> None:
        self._hold(state, state[self._spec])

    def _fitted(self, takes: str, max_bins: int | None) -> Self:
        """A flexible metric's twin for a monitor whose other metrics take this."""
        raise NotImplementedError

    def _with_spec(self, spec: Spec) -> Self:
        twin = self._blank()
        twin._spec = spec
        return twin._blank()

    def _rebind(self, state: State, owner: Lock | None = None) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        twin._bind(state, owner)
        return twin

    def _blank(self) -> Self:
        twin = self._rebind(State([self._spec]))
        twin._unit = 1.0
        return twin

    def _check_plain(self) -> None:
        if self._unit != 1:
            raise TypeError("this is a view of a Fading window. Save or merge the window itself.")

    def _exact(self) -> Self:
        """An empty twin that sketches nothing."""
        if self._spec.max_bins is None:
            return self._blank()
        arguments: dict[str, Any] = self._arguments | {"max_bins": None, "name": self._name}
        return type(self)(**arguments)

    @property
    def name(self) -> str:
        """The key in a bundle's result and the `metric` of a row, such as "recall@0.8"."""
        if self._name is None:
            self._name = default_name(self)
        return self._name

    def _standard_error(self, accumulator: Any) -> float:
        summary = self._summary(accumulator, z_for(0.95))
        return summary.standard_error if isinstance(summary, Summary) else math.nan

    def _estimates(self, accumulator: Any, level: float = 0.95) -> list[Estimate]:
        summary = self._summary(accumulator, z_for(level))
        if isinstance(summary, dict):
            return [Estimate.of(self.name, label, found) for label, found in summary.items()]
        return [Estimate.of(self.name, None, summary)]

    def _estimates_of_many(self, many: ManyBins, level: float) -> list[Sequence[tuple[Any, ...]]]:
        """For a metric of scores, the `_estimates` of each group."""
        return [self._estimates(many.of_group(group), level) for group in range(many.groups)]

    def _values_of_many(self, many: ManyBins) -> list[float]:
        return [self._value(many.of_group(group)) for group in range(many.groups)]

    def _describe(self) -> dict[str, Any]:
        return describe(self)

    def _settings(self) -> str:
        given = (f"{key}={value!r}" for key, value in self._arguments.items())
        return f"{type(self).__name__}({', '.join(given)})"

    def to_bytes(self) -> bytes:
        self._check_plain()
        with self._lock:
            payload = self._subject.dump()
        return seal({"type": "metric", "metric": self._describe()}, payload)

    def __repr__(self) -> str:
        return f"{self.name}: {show(self.get())}"


class Metrics(Evaluator):
    """A bundle: several metrics that are updated by one call. `a + b` makes one too.

    It has a metric's methods, and their results are dicts by name. `bundle[name]` is a read-only
    view of one member, which follows later updates. Members that need the same state share it.

    Args:
        metrics: Metrics, bundles or names such as "f1". They are copied, so updating the bundle
            does not change them.

    >>> import streameval as se
    >>> bundle = se.Metrics([se.Recall(threshold=0.5), "roc_auc"])
    >>> bundle.update_many([1, 0, 1], [0.9, 0.2, 0.4])
    >>> bundle.get()
    {'recall': 0.5, 'roc_auc': 1.0}
    """

    def __init__(self, metrics: Iterable[Evaluator | str] | Metric | str) -> None:
        members = list(_flatten([metrics] if isinstance(metrics, str | Metric) else metrics))
        if not members:
            raise ValueError("a bundle needs at least one metric.")
        if {ITEMS, VALUES} <= {metric._spec.form for metric in members}:
            raise ValueError(
                "some of these metrics take sets or lists, and others single values. "
                "Make a bundle for each kind."
            )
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

    def _replace_state(self, state: State) -> None:
        self._hold(state, state)
        for metric in self:
            metric._replace_state(state)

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


def show(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {show(inner)}" for key, inner in value.items()) + "}"
    return f"{value:.6g}"
