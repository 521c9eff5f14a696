"""ROC AUC and average precision can rank two models in opposite order, and both be right."""

import numpy as np

import streameval as se
from streameval.compare import Comparison

rng = np.random.default_rng(0)
n = 200_000
y = rng.random(n) < 0.01
# One model lifts every positive a little. The other is sure of 40% and blind to the rest.
broad = rng.normal(size=n) + 1.5 * y
sharp = rng.normal(size=n) + 5.0 * (y & (rng.random(n) < 0.4))

for metric in (se.ROCAUC(), se.AveragePrecision()):
    comparison = Comparison(metric)
    comparison.update_many(y, broad, sharp)
    of_broad, of_sharp = comparison.values()
    print(f"{metric.name}: broad {of_broad:.2f}, sharp {of_sharp:.2f}")
    print(f"  {comparison.result()}")

print("AUC rewards the order of all events; average precision, a clean top of the list.")
