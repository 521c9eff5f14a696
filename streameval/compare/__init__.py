"""Which of two models is better, and whether the data can tell."""

from streameval.compare.result import Result
from streameval.compare.samples import equal_variance, friedman, paired_t, wilcoxon
from streameval.compare.serial import across_buckets

__all__ = ["Result", "across_buckets", "equal_variance", "friedman", "paired_t", "wilcoxon"]
