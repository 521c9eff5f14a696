"""Many small cells: a year of hourly buckets by 100 slices, 10 events a cell, fed and read.

python benchmarks/year.py               under a minute
python benchmarks/year.py --years 10    time must grow no faster than the job
"""

import argparse
import time

from traffic import HOUR, METRICS, events, peak_megabytes

from streameval.monitor import Monitor

HOURS_A_YEAR = 8_760
EVENTS_A_CELL = 10
BATCH = 250_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=float, default=1.0)
    parser.add_argument("--slices", type=int, default=100)
    options = parser.parse_args()
    hours, per_hour = round(HOURS_A_YEAR * options.years), EVENTS_A_CELL * options.slices
    size = hours * per_hour

    monitor = Monitor(METRICS, every="1h", by="country", threshold=0.5)
    began = time.process_time()
    with monitor.feed():
        for first in range(0, size, BATCH):
            log = events(first, min(BATCH, size - first), per_hour, options.slices)
            log["timestamp"] -= hours * HOUR  # so that no number of years reaches the future
            monitor.update_many(log)
    fed = time.process_time()
    rows = sum(1 for _ in monitor.iter_rows())
    read = time.process_time()
    cells = rows // len(METRICS)
    print(
        f"{hours:,} buckets by {options.slices:,} slices: {size:,} events fed in "
        f"{fed - began:.1f} s of CPU and {rows:,} rows read in {read - fed:.1f} s, which is "
        f"{(read - began) / cells * 1e6:.0f} µs a cell, in {peak_megabytes():.0f} MB"
    )


if __name__ == "__main__":
    main()
