import copy
import math
import pickle
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics as sk

import streameval as se
from streameval.compare import Comparison, delong, mcnemar
from streameval.metrics._saved import seal, unseal
from tests.support import data_file

pytestmark = pytest.mark.filterwarnings("error")


def binary(n, seed=0, share=0.3, lead=0.3):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < share
    shared = rng.normal(size=n)
    a, b = (special.expit(shared + gap * y + 0.7 * rng.normal(size=n)) for gap in (1 + lead, 1))
    return y, a, b


def classes(n, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(list("abcd"), n, p=[0.5, 0.3, 0.15, 0.05])
    a, b = (np.where(rng.random(n) < p, y, rng.choice(list("abce"), n)) for p in (0.7, 0.6))
    return y, a, b


def numbers(n, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(10, 2, n)
    return y, y + rng.normal(0, 1.1, n), y + rng.normal(0.1, 1, n)


def class_scores(n, seed=0):
    rng = np.random.default_rng(seed)
    a, b = ([dict(zip("xyz", p, strict=True)) for p in rng.dirichlet([k] * 3, n)] for k in (1, 2))
    return rng.choice(list("xyz"), n), np.array(a), np.array(b)


def fed(metric, *columns):
    comparison = Comparison(metric)
    comparison.update_many(*columns)
    return comparison


def figures(result):
    return result.statistic, result.p_value, result.difference, result.low, result.high, result.n


def exact_z(y, a, b):
    """DeLong from midranks, after Sun and Xu."""
    y = np.asarray(y, bool)
    gaps = []
    for side in (y, ~y):
        below = [stats.rankdata(s)[side] - stats.rankdata(s[side]) for s in map(np.asarray, (a, b))]
        gaps.append((below[0] - below[1]) / (~side).sum())
    return gaps[0].mean() / math.sqrt(sum(gap.var(ddof=1) / len(gap) for gap in gaps))


@pytest.mark.parametrize(
    ("a", "b", "z", "p", "low", "high"),
    [
        (
            "wfns",
            "s100b",
            2.20898359144091,
            0.0271757822291882,
            0.0104061769564846,
            0.174214419249478,
        ),
        (
            "wfns",
            "ndka",
            2.79777591868904,
            0.00514557970691098,
            0.0634011709339876,
            0.360040563483357,
        ),
        (
            "ndka",
            "s100b",
            -1.39077002573558,
            0.164295175223054,
            -0.287691744634191,
            0.0488706064228094,
        ),
    ],
)
def test_delong_matches_proc(a, b, z, p, low, high):
    log = pd.read_csv(data_file("asah.csv"))
    for result in (
        delong(log.label, log[a], log[b]),
        delong(log.outcome, log[a], log[b], pos_label="Poor"),
        fed("roc_auc", log.label, log[a], log[b]).result(),
    ):
        found = result.statistic, result.p_value, result.low, result.high
        assert found == pytest.approx((z, p, low, high), abs=1e-12)


def test_delong_is_exact_on_ties():
    y, a, b = binary(3000)
    a = a.round(1)
    assert delong(y, a, b).statistic == pytest.approx(exact_z(y, a, b), rel=1e-10)


def test_streaming_z_is_near_the_exact_one_on_flights():
    log = pd.read_csv(data_file("flights.csv.gz")).dropna(subset="label")
    columns = log.label, log.champion, log.challenger
    assert fed("roc_auc", *columns).result().statistic == pytest.approx(
        exact_z(*columns), rel=0.005
    )


@pytest.mark.parametrize(
    "rescale",
    [
        lambda z: z,
        lambda z: special.expit(12 * (z - 1)),
        lambda z: special.expit(1.5 * z - 9),
        lambda z: 0.5 + 1e-4 * z,
        lambda z: np.exp(4 * z),
    ],
    ids=["logits", "saturated", "rare", "narrow", "heavy tail"],
)
def test_streaming_z_is_near_the_exact_one_at_any_scale(rescale):
    y, a, b = binary(30_000, lead=0.1)
    a = rescale(special.logit(a))
    assert fed("roc_auc", y, a, b).result().statistic == pytest.approx(exact_z(y, a, b), rel=0.02)


def test_binning_errs_towards_caution_for_models_that_are_nearly_the_same():
    y, a, _ = binary(30_000)
    b = special.expit(special.logit(a) + 0.001 * (y + np.random.default_rng(1).normal(size=len(y))))
    result = fed("roc_auc", y, a, b).result()
    assert exact_z(y, a, b) < result.statistic < 0
    assert math.isnan(result.p_value)
    assert "Raise max_bins" in result.note
    assert result.low < 0 < result.high
    assert delong(y, a, b).p_value < 1e-9


def test_saved_size_levels_off():
    comparison, sizes = Comparison(se.ROCAUC(max_bins=64)), []
    rng = np.random.default_rng(0)
    for _ in range(2):
        comparison.update_many(*(rng.integers(0, top, 150_000) for top in (2, 50, 10**9)))
        sizes.append(len(comparison.to_bytes()))
    assert sizes[1] < 1.1 * sizes[0]


def test_mcnemar_is_the_exact_binomial_test():
    y, a, b = classes(300)
    only_a, only_b = int(((a == y) & (b != y)).sum()), int(((a != y) & (b == y)).sum())
    result = mcnemar(y, a, b)
    assert result.p_value == pytest.approx(stats.binomtest(only_a, only_a + only_b).pvalue)
    assert result.difference == pytest.approx(sk.accuracy_score(y, a) - sk.accuracy_score(y, b))
    assert result.statistic**2 == pytest.approx((only_a - only_b) ** 2 / (only_a + only_b))


def test_mcnemar_interval_agrees_with_its_p_value():
    for wins in range(14):
        for losses in range(5):
            a, b = [1] * wins + [0] * losses + [1] * 9, [0] * wins + [1] * losses + [1] * 9
            result = mcnemar([1] * len(a), a, b)
            assert (result.p_value < 0.05) == (not result.low <= 0 <= result.high)


@pytest.mark.parametrize(
    ("name", "side", "flagged"),
    [("recall", 1, 1), ("fnr", 1, 0), ("fpr", 0, 1), ("specificity", 0, 0)],
)
def test_shares_of_one_class_use_mcnemar_on_that_class(name, side, flagged):
    y, a, b = binary(400)
    first, second = (((scores >= 0.6) == flagged)[y == side] for scores in (a, b))
    result = fed(f"{name}@0.6", y, a, b).result()
    expected = stats.binomtest(int((first & ~second).sum()), int((first != second).sum()))
    assert result.p_value == pytest.approx(expected.pvalue)
    assert result.difference == pytest.approx(first.mean() - second.mean())
    assert (result.test, result.n) == ("McNemar", len(first))


@pytest.mark.parametrize(
    ("name", "make", "loss"),
    [
        ("mae", numbers, lambda y, p: abs(p - y)),
        ("mse", numbers, lambda y, p: (p - y) ** 2),
        ("rmse", numbers, lambda y, p: (p - y) ** 2),
        ("r2", numbers, lambda y, p: -((p - y) ** 2)),
        ("mean_error", numbers, lambda y, p: p - y),
        ("mape", numbers, lambda y, p: abs(p / y - 1)),
        ("smape", numbers, lambda y, p: 2 * abs(p - y) / (abs(p) + abs(y))),
        ("brier", binary, lambda y, p: (p - y) ** 2),
        ("log_loss", binary, lambda y, p: -np.log(np.where(y, p, 1 - p))),
        ("log_loss", class_scores, np.vectorize(lambda y, p: -math.log(p[y]))),
        ("brier", class_scores, np.vectorize(lambda y, p: sum((p[c] - (c == y)) ** 2 for c in p))),
    ],
)
def test_losses_use_the_paired_t_test(name, make, loss):
    y, a, b = make(200)
    comparison = fed(name, y, a, b)
    result, expected = comparison.result(), stats.ttest_rel(loss(y, a), loss(y, b))
    assert (result.statistic, result.p_value) == pytest.approx(tuple(expected), rel=1e-8)
    assert result.difference == pytest.approx(np.subtract(*comparison.values()), rel=1e-9)


ORACLES = {
    "f1@0.6": (binary, lambda y, p, w: sk.f1_score(y, p >= 0.6, sample_weight=w)),
    "mcc@0.6": (binary, lambda y, p, w: sk.matthews_corrcoef(y, p >= 0.6, sample_weight=w)),
    "accuracy": (classes, lambda y, p, w: sk.accuracy_score(y, p, sample_weight=w)),
    "cohen_kappa": (classes, lambda y, p, w: sk.cohen_kappa_score(y, p, sample_weight=w)),
    "f1_macro": (classes, lambda y, p, w: sk.f1_score(y, p, average="macro", sample_weight=w)),
    "roc_auc": (binary, lambda y, p, w: sk.roc_auc_score(y, p, sample_weight=w)),
    "average_precision": (
        binary,
        lambda y, p, w: sk.average_precision_score(y, p, sample_weight=w),
    ),
    "mae": (numbers, lambda y, p, w: sk.mean_absolute_error(y, p, sample_weight=w)),
}


@pytest.mark.parametrize("name", ORACLES)
def test_weighted_standard_error_is_what_each_event_adds_in_scikit_learn(name):
    make, oracle = ORACLES[name]
    y, a, b = make(90)
    w = np.random.default_rng(0).uniform(0.5, 2, len(y))

    def difference(w):
        return oracle(y, a, w) - oracle(y, b, w)

    moves = [(difference(w * (1 + 1e-6 * one)) - difference(w)) / 1e-6 for one in np.eye(len(y))]
    result = fed(name, y, a, b, w).result()
    assert result.difference == pytest.approx(difference(w))
    # Some tests add the usual n / (n - 1).
    assert 0.9999 < result.difference / result.statistic / math.hypot(*moves) < 1.025
    assert figures(fed(name, y, a, b, w * 1000).result()) == pytest.approx(figures(result))


KINDS = [
    (se.ROCAUC(max_bins=64), binary),
    (se.ROCAUC(max_bins=None), binary),
    (se.AveragePrecision(), binary),
    (se.RecallAtFPR(0.1), binary),
    (se.F1(0.6), binary),
    (se.F1(average="macro"), classes),
    (se.Accuracy("top"), class_scores),
    (se.LogLoss(), class_scores),
    (se.R2(), numbers),
]


@pytest.mark.parametrize(("metric", "make"), KINDS, ids=[metric.name for metric, _ in KINDS])
class TestEveryKind:
    def test_order_batching_and_sharding_change_nothing(self, metric, make):
        columns = make(1500)
        whole, singly, merged = fed(metric, *columns), Comparison(metric), Comparison(metric)
        for event in reversed(list(zip(*columns, strict=True))):
            singly.update(*event)
        for part in (slice(900, None), slice(0, 0), slice(3, 900), slice(0, 3)):
            merged.merge(fed(metric, *(column[part] for column in columns)))
        assert singly.to_bytes() == merged.to_bytes() == whole.to_bytes()
        assert singly.result() == merged.result() == whole.result()
        assert metric.n == 0

    def test_goes_on_after_saving(self, metric, make):
        columns = make(400)
        first = fed(metric, *(column[:100] for column in columns))
        for twin in (se.from_bytes(first.to_bytes()), pickle.loads(pickle.dumps(first))):
            twin.update_many(*(column[100:] for column in columns))
            assert twin.result() == fed(metric, *columns).result()

    def test_a_refused_event_changes_nothing(self, metric, make):
        y, a, b = make(50)
        comparison = fed(metric, y, a, b)
        before = comparison.to_bytes()
        with pytest.raises(ValueError, match="nan"):
            comparison.update(y[0], a[0], math.nan)
        with pytest.raises(ValueError, match="row 49"):
            comparison.update_many(y, a, [*b[:-1], None])
        with pytest.raises(ValueError, match="50 values"):
            comparison.update_many(y, a, b[1:])
        comparison.update(y[0], a[0], b[0], w=0)
        comparison.update_many(y, a, b, np.zeros(50))
        assert comparison.to_bytes() == before

    def test_too_little_data_and_equal_models_get_plain_answers(self, metric, make):
        y, a, _ = make(300)
        for n in (0, 1):
            result = fed(metric, y[:n], a[:n], a[:n]).result()
            assert math.isnan(result.p_value)
            assert "needs 2 events" in result.note
        result = fed(metric, y, a, a).result()
        assert (result.difference, result.p_value) == (0, 1)

    def test_damage_behind_a_valid_checksum_is_refused_or_harmless(self, metric, make):
        header, payload = unseal(fed(metric, *make(12)).to_bytes())
        rng, refused = np.random.default_rng(0), 0
        for at in rng.integers(0, len(payload), 25):
            try:
                damaged = payload[:at] + bytes([rng.integers(256)]) + payload[at + 1 :]
                with np.errstate(all="ignore"):
                    se.from_bytes(seal(header, damaged)).result()
            except ValueError:
                refused += 1
        assert refused


@pytest.mark.parametrize(
    ("name", "make"), [("roc_auc", binary), ("f1_macro", classes), ("mae", numbers)]
)
def test_the_first_saved_format_still_loads(name, make):
    saved = (Path(__file__).parent / "saved" / f"v1_{name}.bin").read_bytes()
    expected = figures(fed(name, *make(40)).result())
    assert figures(se.from_bytes(saved).result()) == pytest.approx(expected)


def test_one_class_has_no_test():
    assert "undefined" in delong([1, 1, 1], [1, 2, 3], [3, 2, 1]).note
    assert "2 events of each class" in delong([1, 0, 0], [1, 2, 3], [3, 2, 1]).note


def test_a_difference_with_no_spread_is_not_called_certain():
    result = delong([0, 0, 1, 1], [1, 2, 3, 4], [1, 1, 1, 1])
    assert result.difference == 0.5
    assert math.isnan(result.p_value)
    assert math.isnan(fed("mcc", [0, 1, 1], [0, 1, 1], [1, 0, 0], [0.3, 0.7, 1.1]).result().p_value)
    assert fed("mae", [0, 0, 0], [0.3] * 3, [0.1] * 3).result().p_value == 0.25


@pytest.mark.parametrize("name", ["accuracy", "mae"])
def test_one_heavy_event_is_not_proof(name):
    result = fed(name, [1] * 9, [1] * 9, [0] * 8 + [1], [1e12] + [1] * 8).result()
    assert math.isnan(result.p_value)
    assert "nearly all the weight" in result.note


def test_the_caller_may_reuse_its_arrays_and_pass_iterators():
    y, a, b = binary(100)
    expected = fed("roc_auc", iter(y), iter(a), iter(b)).result()
    comparison = fed("roc_auc", y, a, b)
    y[:], a[:], b[:] = True, 0, 0
    assert comparison.result() == expected


def test_scores_may_come_as_numbers_and_as_dicts():
    y, a, b = binary(60)
    comparison = Comparison("roc_auc")
    for at in range(60):
        comparison.update(y[at], {True: a[at], False: 1 - a[at]} if at % 2 else a[at], b[at])
    assert comparison.result() == delong(y, a, b)


def test_threads_lose_nothing():
    columns = binary(3000)
    shared = Comparison("roc_auc")

    def feed():
        for event in zip(*columns, strict=True):
            shared.update(*event)

    threads = [threading.Thread(target=feed) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    once = fed("roc_auc", *columns)
    assert (
        shared.to_bytes() == copy.copy(once).merge(once).to_bytes() == once.merge(once).to_bytes()
    )


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("roc_auc_macro", "bucket by bucket"),
        ("calibration_error", "bucket by bucket"),
        ("f1_by_class", "not one number"),
        ("confusion_matrix", "not one number"),
        (se.MAE() + se.MSE(), "one metric"),
    ],
)
def test_metrics_without_a_paired_test_are_refused(metric, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Comparison(metric)


def test_unlike_input_is_refused():
    with pytest.raises(ValueError, match="same arguments"):
        Comparison("mae").merge(Comparison("mse"))
    with pytest.raises(ValueError, match="score where a label belongs"):
        mcnemar([1, 0], [0.9, 0.2], [1, 0])
    with pytest.raises(ValueError, match="can never equal"):
        mcnemar([1, 0], [1, 0], ["1", "0"])
    assert mcnemar([1, 0], [0.9, 0.2], [0.1, 0.2], threshold=0.5).difference == 0.5


def test_mcnemar_of_scores_takes_a_positive_class():
    result = mcnemar(list("aab"), [0.9, 0.2, 0.1], [0.9, 0.8, 0.3], threshold=0.5, pos_label="a")
    assert result.difference == -1 / 3
