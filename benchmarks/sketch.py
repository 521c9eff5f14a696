"""The default sketch's error against scikit-learn: python benchmarks/sketch.py [LOG:COLUMN ...]"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

import streameval as se


def with_tiny_scores(z, rng):
    return np.where(rng.random(len(z)) < 0.02, 10 ** (-300 * rng.random(len(z))), 0.5 + 0.01 * z)


# The share of positives, their shift d in z ~ N(d * label, 1), and the score made of z.
SHAPES = {
    "rare": (0.002, 2.5, lambda z, _: expit(1.5 * z - 9)),
    "saturated": (0.3, 2, lambda z, _: expit(12 * (z - 1))),
    "logits": (0.1, 1.5, lambda z, _: 3 * z - 2),
    "narrow": (0.1, 1.5, lambda z, _: 0.5 + 1e-4 * z),
    "heavy tail": (0.01, 2, lambda z, _: np.exp(4 * z)),
    "naive Bayes": (0.2, 1.5, lambda z, _: expit(10 * (z - 1) ** 3)),
    "narrow, 2% down to 1e-300": (0.2, 1.5, with_tiny_scores),
}


def synthetic(name, size):
    share, shift, score = SHAPES[name]
    rng = np.random.default_rng(1)
    labels = rng.random(size) < share
    return labels, score(rng.normal(size=size) + shift * labels, rng)


def errors(labels, scores):
    """The AUC's error, the AP's error, and the width of the AUC's bounds."""
    panel = se.ROCAUC() + se.AveragePrecision()
    panel.update_many(labels, scores)
    least, most = panel["roc_auc"].bounds()
    return (
        abs(panel["roc_auc"].get() - roc_auc_score(labels, scores)),
        abs(panel["average_precision"].get() - average_precision_score(labels, scores)),
        most - least,
    )


def logged(argument):
    path, _, column = argument.rpartition(":")
    log = (pd.read_parquet if path.endswith("parquet") else pd.read_csv)(path).dropna(
        subset="label"
    )
    return log["label"], log[column]


if __name__ == "__main__":
    print(f"{'scores':30}{'AUC error':>10}{'AP error':>10}{'AUC bounds':>12}")
    for name in [*sys.argv[1:], *SHAPES]:
        auc, ap, width = errors(*(synthetic(name, 10**6) if name in SHAPES else logged(name)))
        print(f"{name[-29:]:30}{auc:10.0e}{ap:10.0e}{width:12.0e}")
