"""Choose a threshold that blocks one honest payment in a thousand, then try it on new traffic."""

import numpy as np

import streameval as se

rng = np.random.default_rng(0)


def payments(n):
    is_fraud = rng.random(n) < 0.002
    logit = 1.5 * rng.normal(size=n) + 4.5 * is_fraud - 9
    return is_fraud, 1 / (1 + np.exp(-logit))


recall = se.RecallAtFPR(0.001)
for _ in range(10):  # a day at a time; memory does not grow
    recall.update_many(*payments(100_000))
low, high = recall.interval()
print(f"recall at FPR 0.001: {recall.get():.3f} (95% interval {low:.3f} to {high:.3f})")

threshold = recall.best_threshold(max_fpr=0.001).threshold
print(f"threshold: {threshold:.4f}")

live = se.Metrics(
    [
        se.FPR(threshold, name="fpr"),
        se.Recall(threshold, name="recall"),
        se.Precision(threshold, name="precision"),
        se.Recall(0.5, name="recall at the usual 0.5"),
    ]
)
live.update_many(*payments(1_000_000))
for name, value in live.get().items():
    print(f"new traffic, {name}: {value:.4f}")
