"""Small logs in every form that the command line reads, and the rows that they must give."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from collections import Counter
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import strategies as st

COUNTRIES = ["DE", "NA", "Côte", 'a "b", c', "two\nlines"]
NAMES = ["timestamp", "country", "label", "score", "rival"]

events = st.lists(
    st.fixed_dictionaries(
        {
            "timestamp": st.integers(1_735_689_600, 1_735_948_799),
            "country": st.sampled_from(COUNTRIES),
            "label": st.integers(0, 1),
            "score": st.sampled_from([0.0, 0.25, 0.5, 0.875, 1.5e-05]),
            "rival": st.integers(0, 9),
        }
    ),
    min_size=2,
    max_size=12,
)


def expected_rows(events):
    """(n, accuracy at 0.5) by day and country."""
    counts, hits = Counter(), Counter()
    for event in events:
        cell = f"{datetime.fromtimestamp(event['timestamp'], UTC):%Y-%m-%d}", event["country"]
        counts[cell] += 1
        hits[cell] += event["label"] == (event["score"] >= 0.5)
    return {cell: (n, hits[cell] / n) for cell, n in counts.items()}


def _delimited(delimiter, line_end, quoting=csv.QUOTE_MINIMAL):
    def write(events):
        out = io.StringIO()
        options = {"delimiter": delimiter, "lineterminator": line_end, "quoting": quoting}
        csv.writer(out, **options).writerows([NAMES, *([e[n] for n in NAMES] for e in events)])
        return out.getvalue()

    return write


TEXTS = {
    "csv": _delimited(",", "\r\n"),
    "quoted csv": _delimited(";", "\n", csv.QUOTE_ALL),
    "tsv": _delimited("\t", "\r\n"),
    "json lines": lambda events: "".join(json.dumps(event) + "\n" for event in events),
    "json array": lambda events: json.dumps(events, indent=1),
}


def _zipped(data):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("log"), data, zipfile.ZIP_DEFLATED)
    return out.getvalue()


PACKINGS = {
    "plain": bytes,
    "gzip": lambda data: gzip.compress(data, mtime=0),
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zip": _zipped,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}
WITH_CHECKSUM = {"gzip", "bzip2", "xz", "zip"}

parquet_options = st.fixed_dictionaries(
    {
        "compression": st.sampled_from(["none", "snappy", "zstd", "gzip"]),
        "use_dictionary": st.booleans(),
        "row_group_size": st.sampled_from([1, 5, 100]),
        "data_page_version": st.sampled_from(["1.0", "2.0"]),
        "write_page_checksum": st.booleans(),
        "store_schema": st.booleans(),
    }
)


def parquet(table, **options):
    pq.write_table(table, out := io.BytesIO(), **options)
    return out.getvalue()


@st.composite
def damaged(draw, data):
    """One to three bytes flipped, stretches replaced or repeated, or the end cut off."""
    pieces = [b"", b"\0", b'"', b"\n", b"\r", b",", b"{", b"}", b"[", b"\xff" * 4, b"null\n"]
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.randoms(use_true_random=True)).randrange(len(data) + 1)
        start, rest = data[:at], data[at:]
        match draw(st.sampled_from(["flip", "flip", "overwrite", "splice", "repeat", "cut"])):
            case "flip" if rest:
                rest = bytes([rest[0] ^ 1 << draw(st.integers(0, 7))]) + rest[1:]
            case "overwrite":
                junk = draw(st.sampled_from(pieces) | st.binary(max_size=8))
                rest = junk + rest[len(junk) :]
            case "splice":
                rest = draw(st.sampled_from(pieces)) + rest[draw(st.integers(0, 20)) :]
            case "repeat":
                rest = rest[: draw(st.integers(1, 60))] + rest
            case "cut":
                rest = b""
        data = start + rest
    return data
