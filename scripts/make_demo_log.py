"""Cut the packaged demo from the full log: python scripts/make_demo_log.py flights.csv.gz"""

import argparse
import gzip
from pathlib import Path

TARGET = Path(__file__).resolve().parent.parent / "streameval" / "cli" / "demo_flights.csv.gz"
STEP = 5
MOST_BYTES = 1_500_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flights", type=Path)
    header, *rows = gzip.decompress(parser.parse_args().flights.read_bytes()).splitlines()
    # The log is sorted by time, so every fifth row spans it evenly.
    kept = rows[::STEP]
    packed = gzip.compress(b"\n".join([header, *kept, b""]), mtime=0)
    if len(packed) > MOST_BYTES:
        raise SystemExit(f"the excerpt would take {len(packed):,} bytes. Raise STEP.")
    TARGET.write_bytes(packed)
    print(f"{TARGET}: {len(kept):,} rows, {len(packed):,} bytes")


if __name__ == "__main__":
    main()
