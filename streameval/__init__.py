"""Evaluate machine-learning models while they run."""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

from streameval._version import __version__ as __version__
from streameval.accumulators._lock import COMPILED
from streameval.metrics._base import Metric
from streameval.metrics._bundle import Metrics
from streameval.metrics._calibration import CalibrationError
from streameval.metrics._labels import (
    F1,
    FNR,
    FPR,
    IBA,
    MCC,
    NPV,
    Accuracy,
    BalancedAccuracy,
    CohenKappa,
    FBeta,
    GeometricMean,
    Jaccard,
    Precision,
    Recall,
    Specificity,
)
from streameval.metrics._losses import MAE, MAPE, MSE, RMSE, SMAPE, Brier, LogLoss, MeanError
from streameval.metrics._ranking import (
    KS,
    ROCAUC,
    AveragePrecision,
    PrecisionAtRecall,
    PrecisionAtTop,
    RecallAtFPR,
    RecallAtPrecision,
)
from streameval.metrics._regression import R2, ErrorQuantile
from streameval.metrics._saved import from_bytes
from streameval.metrics._tables import ClassificationReport, ConfusionMatrix

if TYPE_CHECKING:
    from streameval.client import Client
    from streameval.monitor import Monitor
    from streameval.views._plot import plot
    from streameval.windows import Fading, Rolling, TimeRolling

__all__ = [
    "COMPILED",
    "F1",
    "FNR",
    "FPR",
    "IBA",
    "KS",
    "MAE",
    "MAPE",
    "MCC",
    "MSE",
    "NPV",
    "R2",
    "RMSE",
    "ROCAUC",
    "SMAPE",
    "Accuracy",
    "AveragePrecision",
    "BalancedAccuracy",
    "Brier",
    "CalibrationError",
    "ClassificationReport",
    "Client",
    "CohenKappa",
    "ConfusionMatrix",
    "ErrorQuantile",
    "FBeta",
    "Fading",
    "GeometricMean",
    "Jaccard",
    "LogLoss",
    "MeanError",
    "Metric",
    "Metrics",
    "Monitor",
    "Precision",
    "PrecisionAtRecall",
    "PrecisionAtTop",
    "Recall",
    "RecallAtFPR",
    "RecallAtPrecision",
    "Rolling",
    "Specificity",
    "TimeRolling",
    "from_bytes",
    "plot",
]

# These would slow the import, so they load on first use.
_LAZY = {
    "plot": "streameval.views._plot",
    "Client": "streameval.client",
    "Monitor": "streameval.monitor",
    "Fading": "streameval.windows",
    "Rolling": "streameval.windows",
    "TimeRolling": "streameval.windows",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("compare", "integrations"):
            return import_module(f"streameval.{name}")
        if name not in _LAZY:
            raise AttributeError(f"module 'streameval' has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(_LAZY[name]), name)
        return found


def __dir__() -> list[str]:
    return sorted(__all__)


if not COMPILED:
    warnings.warn(
        "streameval runs interpreted: the same results, but much more slowly. "
        "Install a C compiler and Python's headers, then install streameval again.",
        RuntimeWarning,
        stacklevel=2,
    )
