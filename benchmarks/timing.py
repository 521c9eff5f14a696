"""Timing that the benchmarks share. Only ratios from one run mean anything."""

import gc
import time


def best_of(contenders, rounds=5):
    """The least CPU seconds of each named function. They take turns, so noise hits all alike."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, run in contenders.items():
            gc.collect()
            start = time.process_time()
            run()
            best[name] = min(best[name], time.process_time() - start)
    return best


def show(work, ours, peer, theirs, target, unit="ns"):
    """One line: how many times faster we are, against the target."""
    ratio = theirs / ours
    verdict = "" if target is None else f"target {target:,}x: {reached(ratio >= target)}"
    print(
        f"{work:36}{ours:9,.1f} {unit}  {peer:13}{theirs:11,.0f} {unit} {ratio:8,.1f}x  {verdict}"
    )


def reached(is_reached):
    return "reached" if is_reached else "MISSED"
