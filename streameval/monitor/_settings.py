"""A monitor's settings, checked and in the one form that is stored and compared."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streameval._time import duration_micros, format_duration, zone
from streameval.metrics import _arguments as arguments
from streameval.metrics._base import Metric, not_a_metric
from streameval.metrics._names import build, parse_metric
from streameval.monitor._grid import Grid, WholeGrid, nests, time_grid
from streameval.monitor._values import shown

DISTANCES = ("psi", "ks_distance", "jensen_shannon")
RESERVED_COLUMNS = ("label", "timestamp", "id", "weight", "label_time")
MOST_SLICE_COLUMNS = 64
MOST_SLICES = 1_000_000


class Tier(NamedTuple):
    """Buckets of `size` are kept for `keep` after they end."""

    size: int
    keep: int


@dataclass(frozen=True, eq=False)
class Settings:
    metrics: tuple[Metric, ...]
    distances: tuple[str, ...]
    every: int | None
    every_events: int | None
    by: tuple[str, ...]
    models: tuple[str, ...] | None
    threshold: float | str | None
    pos_label: Any
    labels: tuple[Any, ...] | None
    max_bins: int | None
    timezone: str | None
    label_wait: int | None
    missing_label: str
    max_slices: int
    retain: tuple[Tier, ...]

    @classmethod
    def parse(
        cls,
        metrics: Any,
        *,
        every: Any = None,
        by: Any = (),
        models: Any = None,
        threshold: Any = None,
        pos_label: Any = None,
        labels: Any = None,
        max_bins: int | None = 4096,
        timezone: Any = None,
        label_wait: Any = None,
        missing_label: str = "unknown",
        max_slices: int = 1000,
        retain: Any = None,
    ) -> Settings:
        if isinstance(labels, Mapping | bytes) or not isinstance(labels, Iterable | None):
            raise TypeError(f"labels={shown(labels)} is not a list of classes.")
        labels, pos_label = arguments.labels(labels), arguments.pos_label(pos_label)
        threshold, max_bins = arguments.threshold(threshold), arguments.max_bins(max_bins)
        timezone = _zone_name(timezone)
        size, events = _bucket_size(every)
        if events and label_wait is not None:
            raise ValueError(
                f"label_wait needs buckets of time, and every={every!r} counts events. "
                "Give a duration such as every='1h'."
            )
        if missing_label not in ("unknown", "negative"):
            raise ValueError(f"missing_label is 'unknown' or 'negative', not {missing_label!r}.")
        if not _is_whole(max_slices) or not 1 <= max_slices <= MOST_SLICES:
            raise ValueError(f"max_slices is from 1 to {MOST_SLICES:,}, not {max_slices!r}.")
        wait = None if label_wait is None else duration_micros(label_wait, zero=True)
        parsed, distances = parse_metrics(
            metrics, threshold=threshold, pos_label=pos_label, labels=labels, max_bins=max_bins
        )
        if not parsed:
            raise ValueError("a monitor needs a metric of labels, such as 'roc_auc' or 'mae'.")
        return cls(
            metrics=parsed,
            distances=distances,
            every=size,
            every_events=events,
            by=_slice_columns(by),
            models=_models(models),
            threshold=threshold,
            pos_label=pos_label,
            labels=labels,
            max_bins=max_bins,
            timezone=timezone,
            label_wait=wait,
            missing_label=missing_label,
            max_slices=int(max_slices),
            retain=_tiers(retain, size, wait or 0, timezone),
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Settings:
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in stored.items()
        }
        values["metrics"] = tuple(build(description) for description in stored["metrics"])
        values["retain"] = tuple(Tier(*tier) for tier in stored["retain"])
        return cls(**values)

    def to_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values["metrics"] = [metric._describe() for metric in self.metrics]
        values["retain"] = [list(tier) for tier in self.retain]
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in values.items()
        }

    def differences(self, other: Settings) -> str:
        """Each setting that differs, as "every is '1h', not '1d'"; empty if none does."""
        mine, theirs = self.to_json(), other.to_json()
        for values in (mine, theirs):
            values["metrics"] = sorted(values["metrics"], key=repr)
        notes = []
        for name in mine:
            if mine[name] != theirs[name]:
                here, there = self._show(name), other._show(name)
                if here == there:
                    notes.append("the metrics have other arguments")
                else:
                    notes.append(f"{name.removesuffix('_events')} is {here}, not {there}")
        return "; ".join(dict.fromkeys(notes))

    def grid(self) -> Grid:
        if self.every:
            return time_grid(self.every, self.timezone)
        return Grid(self.every_events) if self.every_events else WholeGrid()

    def _show(self, name: str) -> str:
        value = getattr(self, name)
        if name == "metrics":
            value = sorted(metric.name for metric in value)
        elif name in ("every", "every_events"):
            value = format_duration(self.every) if self.every else self.every_events
        elif name == "label_wait" and value is not None:
            value = format_duration(value)
        elif name == "retain":
            value = {format_duration(size): format_duration(keep) for size, keep in value} or None
        return repr(list(value) if isinstance(value, tuple) else value)


def parse_metrics(
    metrics: Any, known: Mapping[str, Metric] | None = None, **defaults: Any
) -> tuple[tuple[Metric, ...], tuple[str, ...]]:
    """The metrics among names, metrics and bundles; and apart, the names of distances."""
    found: list[Metric] = []
    distances: list[str] = []
    for item in _flatten(metrics):
        if isinstance(item, Metric):
            found.append(build(item._describe()))  # a formula only: the caller's keeps its state
        elif known and item in known:
            found.append(known[item])
        elif item in DISTANCES:
            distances.append(item)
        else:
            found.append(parse_metric(item, **defaults))
    for metric in found:
        check_unicode("metric", metric.name)
    _refuse_repeats("metric", [metric.name for metric in found] + distances)
    return tuple(found), tuple(distances)


def check_unicode(what: str, name: str) -> None:
    try:
        name.encode()
    except UnicodeEncodeError:
        raise ValueError(
            f"the {what} {shown(name)} has a lone surrogate, which no output can hold. "
            "Decode its source with the right encoding."
        ) from None


def _flatten(metrics: Any) -> Iterable[Metric | str]:
    if isinstance(metrics, str):
        return [name.strip() for name in metrics.split(",") if name.strip()]
    if isinstance(metrics, Metric):
        return [metrics]
    if isinstance(metrics, Mapping):
        raise TypeError(f"metrics={shown(metrics)} is a dict. Give a list of names or metrics.")
    if isinstance(metrics, Iterable) and not isinstance(metrics, bytes | type):
        return [item for part in metrics for item in _flatten(part)]
    raise TypeError(f"{not_a_metric(metrics)} For a window, ask rows(window=...).")


def _bucket_size(every: Any) -> tuple[int | None, int | None]:
    if every is None:
        return None, None
    if isinstance(every, str) and every.isascii() and every.isdigit():
        every = int(every)
    if _is_whole(every):
        if not 1 <= every < 2**53:
            raise ValueError(f"every={every!r} must be at least 1 event, and below 2**53.")
        return None, int(every)
    if isinstance(every, float):
        raise ValueError(f"every={every!r} could be seconds or events. Give '60s', or an integer.")
    return duration_micros(every), None


def _slice_columns(by: Any) -> tuple[str, ...]:
    names = () if by is None or (isinstance(by, str) and not by) else _names("by", by)
    columns = tuple("+".join(part.strip() for part in name.split("+")) for name in names)
    if len(columns) > MOST_SLICE_COLUMNS:
        raise ValueError(f"by takes at most {MOST_SLICE_COLUMNS} columns, not {len(columns)}.")
    for column in columns:
        if "" in column.split("+"):
            raise ValueError(f"by={column!r} has an empty name. Write 'a' or 'a+b'.")
    _refuse_repeats("by column", columns)
    return columns


def _models(models: Any) -> tuple[str, ...] | None:
    if models is None:
        return None
    names = _names("models", models)
    if not names:
        raise ValueError("models is empty. Name the score columns, or leave it out.")
    for name in names:
        if name in RESERVED_COLUMNS:
            raise ValueError(f"a model cannot be called {name!r}: that column has another use.")
    _refuse_repeats("model", names)
    return names


def _names(setting: str, given: Any) -> tuple[str, ...]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    names = tuple(given) if is_many else (given,)
    for name in names:
        if not isinstance(name, str) or not name:
            raise TypeError(f"{setting} takes the names of columns, and {name!r} is not one.")
        check_unicode("column", name)
    return names


def _tiers(retain: Any, every: int | None, wait: int, timezone: str | None) -> tuple[Tier, ...]:
    if retain is None:
        return ()
    if every is None:
        raise ValueError("retain needs buckets of time. Give a duration such as every='1h'.")
    if isinstance(retain, str) and ":" in retain:
        retain = dict(term.partition(":")[::2] for term in retain.split(","))
    if isinstance(retain, Mapping):
        tiers = sorted(Tier(*map(duration_micros, pair)) for pair in retain.items())
    else:
        tiers = [Tier(every, duration_micros(retain))]
    if not tiers or tiers[0].size != every:
        raise ValueError(
            f"retain must start with the monitor's own buckets, as in "
            f"{{'{format_duration(every)}': '30d', ...}}; it is {retain!r}."
        )
    if tiers[0].keep <= wait:
        raise ValueError(
            f"retain keeps buckets for {format_duration(tiers[0].keep)}, and they are only final "
            f"after label_wait, {format_duration(wait)}. Keep them longer than that."
        )
    for fine, coarse in pairwise(tiers):
        if not nests(fine.size, coarse.size, timezone) or coarse.keep <= fine.keep:
            raise ValueError(
                f"in retain, buckets of {format_duration(coarse.size)} must be made of whole "
                f"buckets of {format_duration(fine.size)}, and be kept longer than those."
            )
    return tuple(tiers)


def _zone_name(timezone: Any) -> str | None:
    name = getattr(timezone, "key", None) or (None if timezone is None else str(timezone))
    zone(name)
    return None if name == "UTC" else name


def _refuse_repeats(what: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            remedy = " Give one of them another name=." if what == "metric" else ""
            raise ValueError(f"the {what} {name!r} is given twice.{remedy}")
        seen.add(name)


def _is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)
