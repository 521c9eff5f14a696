"""Each stored format is in the manual's table, and has an unchanged fixture for each version.

The tests beside the fixtures open them.
"""

import hashlib
import re
from importlib import import_module
from pathlib import Path

import pytest

from tests.support import ROOT

TESTS = ROOT / "tests"
TABLE = {
    module: (int(version), re.findall(r"`(.+?)`", fixtures))
    for module, version, fixtures in re.findall(
        r"(?m)^\|.+?\| `([\w.]+)` \| (\d+) \|(.+)\|$",
        (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"),
    )
}


def fixtures(module):
    """The files that each pattern finds, for each version so far."""
    newest, patterns = TABLE[module]
    spelt = [each.replace("N", str(n)) for n in range(1, newest + 1) for each in patterns]
    return {pattern: sorted(TESTS.glob(pattern)) for pattern in spelt}


def test_the_table_has_every_format_at_its_version():
    package, versions = ROOT / "streameval", {}
    for source in package.rglob("*.py"):
        if re.search(r"(?m)^FORMAT_VERSION\b", source.read_text(encoding="utf-8")):
            module = ".".join(source.relative_to(package).with_suffix("").parts)
            versions[module] = import_module(f"streameval.{module}").FORMAT_VERSION
    assert versions
    assert versions == {module: version for module, (version, _) in TABLE.items()}


@pytest.mark.parametrize("module", TABLE)
def test_every_version_has_its_fixtures(module):
    assert fixtures(module)
    assert [pattern for pattern, files in fixtures(module).items() if not files] == []


def test_no_fixture_is_rewritten_or_dropped():
    lines = Path(__file__).with_name("fixtures.sha256").read_text().splitlines()
    recorded = {name: digest for digest, name in map(str.split, lines)}
    files = {file for module in TABLE for found in fixtures(module).values() for file in found}
    assert recorded == {
        file.relative_to(TESTS).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in files
    }
