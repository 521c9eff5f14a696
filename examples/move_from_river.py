"""Move a river script over: the model and the loops stay, and only the metrics change."""

from river import datasets, evaluate, linear_model, metrics, preprocessing, utils

import streameval as se
from streameval.integrations.river import adapt


def new_model():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def before():
    accuracy, auc = metrics.Accuracy(), metrics.ROCAUC()
    evaluate.progressive_val_score(datasets.Phishing(), new_model(), accuracy + auc)
    print(f"before, all: accuracy {accuracy.get():.6f}, AUC {auc.get():.6f}")

    model, recent = new_model(), utils.Rolling(metrics.F1, window_size=250)
    for x, y in datasets.Phishing():
        recent.update(y, model.predict_one(x))
        model.learn_one(x, y)
    print(f"before, last 250: F1 {recent.get():.6f}")


def after():
    # river's own functions take a metric through adapt(). With an adapter each, accuracy still
    # gets the model's predicted labels, and the AUC its probabilities.
    accuracy, auc = se.Accuracy(), se.ROCAUC()
    evaluate.progressive_val_score(datasets.Phishing(), new_model(), adapt(accuracy) + adapt(auc))
    print(f"after, all: accuracy {accuracy.get():.6f}, AUC {auc.get():.6f}")

    # A loop of your own needs no adapter.
    model, recent = new_model(), se.Rolling(se.F1(), size=250)
    for x, y in datasets.Phishing():
        if (y_pred := model.predict_one(x)) is not None:  # some models have none at first
            recent.update(y, y_pred)
        model.learn_one(x, y)
    print(f"after, last 250: F1 {recent.get():.6f}")

    low, high = auc.interval()
    print(f"new: the AUC's 95% interval is {low:.3f} to {high:.3f}")


before()
after()
print("Only the AUC differs: river estimates it from ten thresholds.")
