"""Which of two models is better, and whether the data can tell."""

from streameval.compare._comparison import Comparison, delong, mcnemar
from streameval.compare._folds import k_fold
from streameval.compare._result import Result
from streameval.compare._samples import equal_variance, friedman, paired_t, wilcoxon
from streameval.compare._serial import across_buckets

__all__ = [
    "Comparison",
    "Result",
    "across_buckets",
    "delong",
    "equal_variance",
    "friedman",
    "k_fold",
    "mcnemar",
    "paired_t",
    "wilcoxon",
]
