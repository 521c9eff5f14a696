"""On imbalanced data, a model that does nothing can be the most accurate."""

import numpy as np

import streameval as se

rng = np.random.default_rng(0)
is_ill = rng.random(100_000) < 0.015
predictions = {
    "always healthy": np.zeros_like(is_ill),
    "screening test": rng.random(len(is_ill)) < np.where(is_ill, 0.82, 0.2),
}

for model, y_pred in predictions.items():
    panel = se.Accuracy() + se.Recall() + se.BalancedAccuracy() + se.GeometricMean()
    panel.update_many(is_ill, y_pred)
    print(f"{model}:", ", ".join(f"{name} {value:.2f}" for name, value in panel.get().items()))

print("Accuracy prefers the model that finds nobody. The other three do not.")
