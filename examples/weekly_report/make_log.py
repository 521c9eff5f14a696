"""Write twelve weeks of made-up predictions as a hive-partitioned Parquet folder.

    python make_log.py predictions

The model stops working in France on Monday, 7 April.
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SIZE = 60_000
# Midnight in Berlin, where the clocks go forward on 30 March.
START, BREAK, END = np.array(
    ["2025-01-26T23:00", "2025-04-06T22:00", "2025-04-20T22:00"], "datetime64[s]"
)

rng = np.random.default_rng(0)
scored_at = START + np.sort(rng.integers((END - START).astype(int), size=SIZE))
country = rng.choice(["DE", "FR", "NL"], SIZE)
is_fraud = rng.random(SIZE) < 0.2
skill = np.where((country == "FR") & (scored_at >= BREAK), 0.0, 1.8)

log = pa.table(
    {
        "scored_at": pa.array(scored_at, pa.timestamp("s", "UTC")),
        "probability": 1 / (1 + np.exp(1.5 - skill * is_fraud - rng.normal(size=SIZE))),
        "is_fraud": pa.array(is_fraud, mask=rng.random(SIZE) < 0.05),  # some never get a label
        "date": scored_at.astype("datetime64[D]"),
        "country": country,
    }
)
pq.write_to_dataset(
    log, sys.argv[1], partition_cols=["date", "country"], existing_data_behavior="delete_matching"
)
