"""Simulated prediction logs with a known true AUC, for the alert benchmark and its tests."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.signal import lfilter
from scipy.special import expit, logit, ndtri

MONDAY = 1_578_268_800  # 2020-01-06, in epoch seconds
HOUR = 3600
AUC = 0.9


@dataclass(frozen=True)
class Scenario:
    size: int = 2000  # events in an average bucket
    prevalence: float = 0.3
    buckets: int = 1000
    hours: int = 1  # the length of a bucket
    wobble: float = 0.0  # the standard deviation of harmless movement in the true AUC
    memory: float = 0.7  # its AR(1) coefficient
    heavy_tails: bool = False
    cycle: str | None = None
    slices: int = 0
    late_positives: bool = False
    change_at: int | None = None
    auc_after: float = AUC
    prevalence_factor: float = 1.0
    only_first_slice: bool = False

    def but(self, **changes):
        return replace(self, **changes)


@dataclass
class Stream:
    table: pa.Table
    bucket: np.ndarray
    slice: np.ndarray
    label: np.ndarray
    score: np.ndarray
    starts: np.ndarray  # of the buckets and of the one after them, in epoch seconds


def simulate(scenario, seed):
    """Binormal scores. The stream starts at a random hour of the week."""
    s, rng = scenario, np.random.default_rng(seed)
    hours = s.hours * (rng.integers(168) + np.arange(s.buckets + 1))
    starts, hours = MONDAY + HOUR * hours, hours[:-1]
    auc = AUC + s.wobble * _wobble(rng, s)
    busy = np.zeros(s.buckets)
    if s.cycle == "daily":
        busy = np.sin(2 * np.pi * hours / 24)
    elif s.cycle == "weekly":
        busy = np.where(hours % 168 >= 120, -5 / 7, 2 / 7)
    auc += 0.02 * busy
    changed = np.arange(s.buckets) >= (s.buckets if s.change_at is None else s.change_at)
    prevalence = s.prevalence * (1 - 0.3 * busy) * np.where(changed, s.prevalence_factor, 1)

    bucket = np.repeat(np.arange(s.buckets), rng.poisson(s.size * (1 + 0.4 * busy)))
    n = len(bucket)
    part = rng.integers(s.slices, size=n, dtype=np.int32) if s.slices else np.zeros(n, np.int32)
    label = rng.random(n) < prevalence[bucket]
    gap, gap_after = (_separation(auc + drop) for drop in (0, changed * (s.auc_after - AUC)))
    gaps = gap_after[bucket]
    if s.only_first_slice:
        gaps = np.where(part == 0, gaps, gap[bucket])
    usual = _separation(AUC)
    score = expit(usual * (rng.standard_normal(n) + gaps * label - usual / 2) + logit(s.prevalence))

    time = starts[bucket] + s.hours * HOUR * rng.random(n)
    columns = {"label": label, "score": score, "timestamp": _micros(time)}
    if s.slices:
        columns["region"] = pa.DictionaryArray.from_arrays(part, [f"r{i}" for i in range(s.slices)])
    if s.late_positives:
        delay = rng.exponential(HOUR, n) * np.where(label, 4, 1)
        columns["label_time"] = _micros(time + delay)
    return Stream(pa.table(columns), bucket, part, label, score, starts)


def _wobble(rng, scenario):
    if scenario.heavy_tails:
        return np.clip(rng.standard_t(3, scenario.buckets) / np.sqrt(3), -9, 9)
    shocks = rng.standard_normal(scenario.buckets + 200) * np.sqrt(1 - scenario.memory**2)
    return lfilter([1], [1, -scenario.memory], shocks)[200:]


def _separation(auc):
    return np.sqrt(2) * ndtri(auc)


def _micros(seconds):
    return (seconds * 1e6).astype(np.int64).view("datetime64[us]")
