"""The table of metrics, and their names as text: `f1_macro`, `recall@0.8`, `fbeta@2`."""

import math
import re
from typing import Any

from streameval.accumulators._state import State
from streameval.metrics import _labels as labels
from streameval.metrics import _losses as losses
from streameval.metrics import _ranking as ranking
from streameval.metrics import _regression as regression
from streameval.metrics import _tables as tables
from streameval.metrics._arguments import DEFAULT_MAX_BINS
from streameval.metrics._base import Metric
from streameval.metrics._calibration import CalibrationError

METRICS: dict[str, type[Metric]] = {
    "confusion_matrix": tables.ConfusionMatrix,
    "classification_report": tables.ClassificationReport,
    "accuracy": labels.Accuracy,
    "precision": labels.Precision,
    "recall": labels.Recall,
    "specificity": labels.Specificity,
    "fpr": labels.FPR,
    "fnr": labels.FNR,
    "npv": labels.NPV,
    "f1": labels.F1,
    "fbeta": labels.FBeta,
    "balanced_accuracy": labels.BalancedAccuracy,
    "geometric_mean": labels.GeometricMean,
    "iba": labels.IBA,
    "mcc": labels.MCC,
    "cohen_kappa": labels.CohenKappa,
    "jaccard": labels.Jaccard,
    "roc_auc": ranking.ROCAUC,
    "average_precision": ranking.AveragePrecision,
    "ks": ranking.KS,
    "recall_at_fpr": ranking.RecallAtFPR,
    "precision_at_recall": ranking.PrecisionAtRecall,
    "recall_at_precision": ranking.RecallAtPrecision,
    "precision_at_top": ranking.PrecisionAtTop,
    "log_loss": losses.LogLoss,
    "brier": losses.Brier,
    "calibration_error": CalibrationError,
    "mae": losses.MAE,
    "mse": losses.MSE,
    "rmse": losses.RMSE,
    "r2": regression.R2,
    "mape": losses.MAPE,
    "smape": losses.SMAPE,
    "mean_error": losses.MeanError,
    "error_quantile": regression.ErrorQuantile,
}

_STEMS = {kind: stem for stem, kind in METRICS.items()}
_SUFFIXES = {"macro": "macro", "micro": "micro", "weighted": "weighted", "by_class": None}
# First arguments that a name leaves unsaid.
_USUAL = {"threshold": (0.5, "top"), "n_bins": (10,)}


def _parameters(kind: type[Metric]) -> dict[str, bool]:
    """The constructor's parameters, and whether each is required."""
    code, defaults = kind.__init__.__code__, kind.__init__.__defaults__ or ()
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return {name: at < code.co_argcount - len(defaults) for at, name in enumerate(names)}


def default_name(metric: Metric) -> str:
    name = _STEMS.get(type(metric), type(metric).__name__.lower())
    average = metric._arguments.get("average", "binary")
    if average != "binary":
        name += f"_{average or 'by_class'}"
    first = metric._first_argument
    value = metric._arguments[first] if first else None
    if first and value is not None and value not in _USUAL.get(first, ()):
        name += "@" + repr(value).removesuffix(".0")
    return name


def parse_metric(
    text: str,
    *,
    threshold: float | str | None = None,
    pos_label: Any = None,
    labels: Any = None,
    max_bins: int | None = DEFAULT_MAX_BINS,
) -> Metric:
    """The metric of that name. The other arguments apply where it has a use for them."""
    name = text.strip().lower()
    stem, at, argument = name.partition("@")
    given: dict[str, Any] = {}
    if suffix := re.search(f"_({'|'.join(_SUFFIXES)})$", stem):
        stem, given["average"] = stem[: suffix.start()], _SUFFIXES[suffix[1]]
    kind = METRICS.get(stem)
    if kind is None:
        raise ValueError(_unknown(text, stem))
    parameters, first = _parameters(kind), kind._first_argument
    if "average" in given and "average" not in parameters:
        raise ValueError(f"metric {text!r} has no average. Write {stem!r}.")
    if at:
        if first is None:
            raise ValueError(f"metric {text!r} takes no argument. Write {stem!r}.")
        given[first] = _argument(text, stem, first, argument)
    elif first and parameters[first]:
        raise ValueError(f"metric {text!r} needs its {first} after an @, as in '{name}@0.5'.")
    threshold = given.get("threshold", threshold)
    if "threshold" in parameters:
        takes_rows = threshold == "top"
    else:
        takes_rows = "average" in given or ("average" not in parameters and pos_label is None)
    defaults = {
        "threshold": threshold,
        "pos_label": pos_label,
        "labels": labels if takes_rows else None,
        "max_bins": max_bins,
    }
    usable = {key: value for key, value in defaults.items() if key in parameters}
    try:
        return kind(**usable | given, name=name)
    except ValueError as error:
        raise ValueError(f"metric {text!r}: {error}") from None


def _argument(text: str, stem: str, first: str, argument: str) -> float:
    try:
        return int(argument) if first == "n_bins" else float(argument)
    except ValueError:
        example = 20 if first == "n_bins" else 0.5
        raise ValueError(
            f"metric {text!r}: {argument!r} is not a {first}. Write it like '{stem}@{example}'."
        ) from None


def _unknown(text: str, stem: str) -> str:
    from difflib import get_close_matches

    close = [name for name in METRICS if stem and stem in name.split("_")]
    close = close or get_close_matches(stem[:100], METRICS, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"unknown metric {text[:100]!r}.{hint} The metrics are: {', '.join(METRICS)}."


def describe(metric: Metric) -> dict[str, Any]:
    """The metric's settings as strict JSON, which `build` reads."""
    if type(metric) not in _STEMS:
        raise TypeError(f"{type(metric).__name__} cannot be saved: it is not one of streameval's.")
    arguments = {key: _to_json(value) for key, value in metric._arguments.items()}
    return {"metric": _STEMS[type(metric)], "name": metric.name, "arguments": arguments}


def _to_json(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    return list(value) if isinstance(value, tuple) else value


def build(description: dict[str, Any]) -> Metric:
    kind = METRICS.get(description["metric"])
    if kind is None:
        raise ValueError(
            f"the saved metric {description['metric']!r} is unknown. Upgrade streameval."
        )
    arguments: dict[str, Any] = {
        key: float(value["float"]) if isinstance(value, dict) else value
        for key, value in description["arguments"].items()
    }
    return kind(**arguments, name=description["name"])


def restore(header: dict[str, Any], payload: bytes) -> Metric:
    metric = build(header["metric"])
    return metric._rebind(State.load([metric._spec], payload))
