"""Files of a few kilobytes that once took, or could take, gigabytes or hours to read."""

import json
import lzma
import subprocess
import sys
import zlib

import numpy as np
import pyarrow as pa
import pytest

from tests.fuzz.log_files import PACKINGS, parquet
from tests.support import ROOT

MIB = 1 << 20
CSV = b"label,score\n1,0.5\n"
JSON = b'{"label": 1, "score": 0.5}'

# One process reads them all, and is stopped if it goes astray.
READ_ALL = """
import json, resource, sys
from tests.cli.running import run
resource.setrlimit(resource.RLIMIT_CPU, (300, 300))
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
for path in sys.argv[1:]:
    result = run("report", path, "--format", "csv")
    peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
    print(json.dumps([result.code, result.err, int(peak.split()[1]) >> 10]))
"""


def inflating(start, unit=b" ", mebibytes=0):
    return PACKINGS["zstd"](start) + PACKINGS["zstd"](unit * (MIB // len(unit))) * mebibytes


def with_labels(labels, **options):
    table = pa.table({"label": labels, "score": np.zeros(len(labels))})
    return parquet(table, compression="zstd", store_schema=False, write_statistics=False, **options)


def xz_with_a_huge_dictionary():
    data = bytearray(lzma.compress(CSV))
    data[16] = 40  # 4 GiB
    data[20:24] = zlib.crc32(data[12:20]).to_bytes(4, "little")
    return data


def cases():
    """Each file, and words of the answer to it."""
    yield inflating(CSV, b"\n", 100), "1 prediction"
    yield inflating(CSV, b" ", 2000), "line 3: the line is longer than 4 MiB"
    yield inflating(b"", b"\n", 2000), "starts with a long blank stretch"
    yield inflating(CSV, b"x\n", 2000), "line 3: the header has 2 fields"
    yield inflating(CSV + b'a","\n' * 50_000), "line 3, column 'label'"
    yield inflating(b"label,score", b",", 2), "no header of 1 to 100,000 columns"
    yield inflating(CSV + b"1," + b"1" * MIB + b"x\n"), "line 3, column 'score'"
    yield inflating(CSV + ("a" + "\u0301\u0316" * 500_000 + ",1\n").encode()), "longer than 1,000"
    yield inflating(",".join(["label", *map("p_{}".format, range(20_000))]).encode()), "at most"
    yield inflating(b"[" + JSON + b"{x}" * 100_000), "line 1: not valid JSON"
    yield inflating(JSON + b'\n{"a": ' + b"[" * MIB + b"}\n"), "line 2: not valid JSON (too deep"
    wide = {"label": 1, "score": 0.5, "k" * 200_000: dict.fromkeys(range(20_000), 0)}
    yield inflating(json.dumps(wide).encode()), "1 prediction"
    yield xz_with_a_huge_dictionary(), "more memory than there is"

    same = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 500_000])
    yield with_labels(same), "row 1, column 'label'"
    alike = pa.chunked_array([pa.array(["x" * 100_000] * 100)] * 100)
    by_prefix = {"use_dictionary": False, "column_encoding": {"label": "DELTA_BYTE_ARRAY"}}
    yield with_labels(alike, **by_prefix), "row 1, column 'label'"
    yield with_labels(pa.array([[None] * 1000], pa.list_(pa.int8()))), "Flatten it"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_small_file_costs_little_however_far_it_inflates(tmp_path):
    expected = {}
    for number, (data, words) in enumerate(cases()):
        assert len(data) < 300_000
        (path := tmp_path / f"{number}.log").write_bytes(data)
        expected[path] = words
    command = [sys.executable, "-c", READ_ALL, *expected]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for (path, words), line in zip(expected.items(), done.stdout.splitlines(), strict=True):
        code, said, mebibytes = json.loads(line)
        assert words in said and "Traceback" not in said, path
        assert code == 0 if words == "1 prediction" else (code == 2 and str(path) in said)
        assert mebibytes < 1000, path
