"""What tests need from outside the repository."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("STREAMEVAL_TEST_DATA", ROOT.parent / "shared" / "data"))


def require(condition, reason):
    """Skip for a user who lacks a program; CI installs them all, so there it fails."""
    if condition:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI must not skip: {reason}")
    pytest.skip(reason)


def data_file(name):
    """A real prediction log. These are not ours to ship, so the test skips without them."""
    path = DATA / name
    if not path.exists():
        pytest.skip(f"{name} is not in the folder that STREAMEVAL_TEST_DATA names")
    return path
