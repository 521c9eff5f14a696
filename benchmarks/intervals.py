"""How often 95% intervals hold the true value: python benchmarks/intervals.py [RUNS] [METRIC ...]

Scores are N(d * label, 1), with d set by the true AUC. The number of positives varies from run to
run around the figure shown, as it would in traffic. True values come from the normal distribution.
"""

import itertools
import sys

import numpy as np
from scipy import optimize
from scipy.special import expit, ndtr, ndtri

import streameval as se

CELLS = list(itertools.product((0.7, 0.9, 0.95), (0.3, 0.01), (50, 500)))
METRICS = ["roc_auc", "average_precision", "f1", "recall", "mae"]


def truths(shift, share):
    z = np.linspace(-9, 12, 42_001)
    mass = np.exp(-((z - shift) ** 2) / 2) / np.sqrt(2 * np.pi) * (z[1] - z[0])
    negative_mass = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * (z[1] - z[0])

    def precision(cut):
        hits = share * ndtr(shift - cut)
        return hits / (hits + (1 - share) * ndtr(-cut))

    recall, exact = ndtr(shift / 2), precision(shift / 2)
    top = optimize.brentq(lambda t: share * ndtr(shift - t) + (1 - share) * ndtr(-t) - 0.1, -9, 12)
    low_fpr = np.sum((ndtr(shift - z) * negative_mass)[z > ndtri(0.9)])
    probability = expit(z - shift / 2)
    return {
        "roc_auc": ndtr(shift / 2**0.5),
        "average_precision": precision(z) @ mass,
        "f1": 2 * recall * exact / (recall + exact),
        "recall": recall,
        "mae": share * (1 - probability) @ mass + (1 - share) * probability @ negative_mass,
        "roc_auc@0.1": (1 + (low_fpr - 0.005) / 0.095) / 2,
        "ks": 2 * recall - 1,
        "recall_at_fpr@0.1": ndtr(shift - ndtri(0.9)),
        "precision_at_recall@0.5": precision(shift),
        "precision_at_top@0.1": precision(top),
    }


def coverage(auc, share, positives, runs, names):
    shift = 2**0.5 * ndtri(auc)
    true, held = truths(shift, share), dict.fromkeys(names, 0)
    rng = np.random.default_rng([round(auc * 100), round(share * 100), positives])
    for _ in range(runs):
        labels = rng.random(round(positives / share)) < share
        panel = se.Metrics(f"{name}@0.5" if name in ("f1", "recall") else name for name in names)
        panel.update_many(labels, expit(rng.normal(size=len(labels)) + shift * (labels - 0.5)))
        for name, (low, high) in zip(names, panel.interval().values(), strict=True):
            held[name] += low <= true[name] <= high
    return [held[name] / runs for name in names]


def table(runs, names=METRICS):
    return np.array([coverage(*cell, runs, names) for cell in CELLS])


if __name__ == "__main__":
    names = sys.argv[2:] or METRICS
    found = table(int(sys.argv[1]) if sys.argv[1:] else 2000, names)
    print("AUC   share positives  " + "  ".join(names))
    titles = [f"{auc:<6}{share:<6.0%}{positives:<9}" for auc, share, positives in CELLS]
    rows = [*found, found.mean(axis=0), found.min(axis=0)]
    for title, row in zip([*titles, "mean", "lowest"], rows, strict=True):
        cells = (f"{value:.1%}".rjust(len(name)) for value, name in zip(row, names, strict=True))
        print(f"{title:23}" + "  ".join(cells))
