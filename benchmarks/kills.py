"""Kill `streameval report --store` at random points, resume it, and compare the rows.

    python benchmarks/kills.py [--kills 50] [--rows 100000]

The job joins predictions to shuffled labels: missing, repeated, corrected and late ones too.
Each trial starts on a new store, is killed with SIGKILL after a random share of an uninterrupted
run's time, and is then run to its end. Its rows, counts and verdict must be those of the
uninterrupted run, byte for byte.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

START = 1_735_689_600  # 2025-01-01

COMMITTING_OFTEN = """
from streameval.cli._app import main
from streameval.sources import _feed, _log
_log.BATCH_BYTES, _feed._COMMIT_SHARE = 100_000, 1.0
main()
"""


class Trial(NamedTuple):
    killed_after: float  # seconds since the store appeared
    rows_left: int  # for the resumed run
    is_same: bool


def write_logs(folder: Path, rows: int, chance: random.Random) -> None:
    predictions, labels = ["id,timestamp,country,score\n"], []
    for number in range(rows):
        when, truth = START + number * 40 * 86_400 // rows, chance.random() < 0.2
        score = chance.betavariate(2 + 2 * truth, 4)
        predictions.append(f"{number},{when},{chance.choice('ABCDE')},{score:.6f}\n")
        known = when + chance.randrange(4 * 86_400)  # some come too late
        labels += [f"{number},{truth},{known}\n"] * chance.choice([0, 1, 1, 1, 1, 2])
        if chance.random() < 0.02:
            labels.append(f"{number},{not truth},{known + 60}\n")
    chance.shuffle(labels)
    (folder / "predictions.csv").write_text("".join(predictions))
    (folder / "labels.csv").write_text("".join(["id,label,label_time\n", *labels]))


def start(folder: Path, store: str) -> subprocess.Popen[str]:
    """Returns once the store exists: before that there is nothing to lose."""
    flags = "--every 1d --by country --label-wait 3d --format json"
    command = [sys.executable, "-c", COMMITTING_OFTEN, "report", str(folder / "predictions.csv")]
    command += ["--labels", str(folder / "labels.csv"), "--store", str(folder / store)]
    process = subprocess.Popen(
        command + flags.split(), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    while process.poll() is None and not (folder / store).exists():
        time.sleep(0.001)
    return process


def finish(process: subprocess.Popen[str]) -> tuple[int, str]:
    """How many rows the run read, and all else that it said."""
    rows, words = process.communicate()
    added = re.search(r"([\d,]+) new rows? added.*\n", words)
    if process.returncode or added is None:
        raise SystemExit(f"the run failed:\n{words}")
    return int(added[1].replace(",", "")), rows + words.replace(added[0], "")


def run_trials(folder: Path, kills: int, rows: int, seed: int = 0) -> tuple[int, list[Trial]]:
    """The rows of an uninterrupted run, and a trial for each kill that found a run unfinished."""
    chance = random.Random(seed)
    write_logs(folder, rows, chance)
    process, started = start(folder, "whole.db"), time.perf_counter()
    total, expected = finish(process)
    seconds = time.perf_counter() - started
    trials: list[Trial] = []
    while len(trials) < kills:
        for file in folder.glob("killed.db*"):
            file.unlink()
        process, delay = start(folder, "killed.db"), chance.uniform(0, seconds)
        time.sleep(delay)
        process.kill()
        process.communicate()
        left, resumed = finish(start(folder, "killed.db"))
        if left or resumed != expected:
            trials.append(Trial(delay, left, resumed == expected))
        # Follow the machine's load, so that kills keep falling all over the ingestion.
        seconds *= 1.1 if left else 0.8
    return total, trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        total, trials = run_trials(Path(folder), options.kills, options.rows, options.seed)
    for trial in sorted(trials):
        outcome = "same" if trial.is_same else "DIFFERENT"
        print(f"killed at {trial.killed_after:5.2f} s, {trial.rows_left:>9,} rows left: {outcome}")
    same = sum(trial.is_same for trial in trials)
    midway = sum(trial.rows_left < total for trial in trials)
    print(f"{same} of {len(trials)} resumed runs equal the uninterrupted one of {total:,} rows.")
    print(f"{midway} of them went on from a commit; the others were killed before the first.")
    sys.exit(same != len(trials))


if __name__ == "__main__":
    main()
