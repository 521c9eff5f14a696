"""Move a river script over: the model and the loop stay, and only the metric changes."""

from river import datasets, evaluate, linear_model, metrics, preprocessing

import streameval as se
from streameval.integrations.river import adapt

model = preprocessing.StandardScaler() | linear_model.LogisticRegression()

# Before. river's ROCAUC estimates the area from ten thresholds.
before = evaluate.progressive_val_score(datasets.Phishing(), model.clone(), metrics.ROCAUC())
print(f"river: {before.get():.6f}")

# After. The metric is still yours, with its interval and curves.
auc = se.ROCAUC()
evaluate.progressive_val_score(datasets.Phishing(), model.clone(), adapt(auc))
low, high = auc.interval()
print(f"streameval: {auc.get():.6f} (95% interval {low:.3f} to {high:.3f})")

# A loop of your own needs no adapter. utils.Rolling(metric, window_size=n) becomes se.Rolling.
recent = se.Rolling(se.ROCAUC() + se.F1(threshold=0.5), size=250)
for x, y in datasets.Phishing():
    recent.update(y, model.predict_proba_one(x))
    model.learn_one(x, y)
print("last 250:", ", ".join(f"{name} {value:.6f}" for name, value in recent.get().items()))
