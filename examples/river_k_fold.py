"""Compare three online models by 10-fold cross-validation, in one pass over a stream."""

from statistics import mean

from river import datasets, dummy, linear_model, naive_bayes, preprocessing

import streameval as se
from streameval.compare import friedman, k_fold

models = {
    "logistic": preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    "bayes": naive_bayes.GaussianNB(),
    "prior": dummy.PriorClassifier(),
}
by_fold = k_fold(datasets.Phishing(), models, se.ROCAUC(), k=10)

for name, values in by_fold.items():
    print(f"{name}: mean AUC {mean(values):.3f}")
print(friedman(by_fold))
