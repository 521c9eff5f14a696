import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import streameval as se


@pytest.mark.laws
@pytest.mark.parametrize("distinct", [3, 10**6])
@pytest.mark.parametrize("weights", [[1.0], [1.0, 0.1, 7.0]])
def test_random_operations_through_splits_and_shrinking(distinct, weights):
    rng, held = np.random.default_rng(0), []
    panel = se.ROCAUC(max_bins=None) + se.AveragePrecision(max_bins=None)

    def fresh():
        return int(rng.random() < 0.4), rng.integers(distinct) - 1.0, rng.choice(weights)

    for step in range(5000):
        if step % 500 == 0:
            batch = [fresh() for _ in range(30 if step % 1000 else 200)]
            panel.update_many(*zip(*batch, strict=True))
            held += batch
        if len(held) < 20 or rng.random() < (0.8 if step < 1500 else 0.15):
            held.append(fresh())
            panel.update(*held[-1])
        else:
            panel.revert(*held.pop(rng.integers(len(held))))
        if len(weights) == 1 and step % 400 < 300:
            panel.get()  # with gaps, so that running statistics are both kept and dropped
        if step % 97 == 0:
            labels, scores, w = zip(*held, strict=True)
            expected = [
                f(labels, scores, sample_weight=w) for f in (roc_auc_score, average_precision_score)
            ]
            assert list(panel.get().values()) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("drift", [0.0, 1.0, -0.01])
def test_memory_follows_the_scores_held_however_they_drift(drift):
    size, rng = 8000, np.random.default_rng(0)
    window = se.Rolling(se.ROCAUC(), size)
    scores = rng.random(8 * size) + drift * np.arange(8 * size)
    for lap, batch in enumerate(np.split(scores, 64)):
        window.update_many(np.zeros(len(batch)), batch, 0.5)
        # With 34 for its events, a window by time stays within 64 bytes an event.
        assert lap < 8 or window._holder.current().nbytes() < 30 * size + 16_000
