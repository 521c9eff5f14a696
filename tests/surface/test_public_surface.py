"""A program written against a release keeps working: no line of promised.txt may stop holding."""

import ast
import pkgutil

import pytest

from tests.support import ROOT
from tests.surface.listing import PROMISED, interpreted_surface, modules
from tests.surface.promises import broken, by_name

PROMISES = PROMISED.read_text().splitlines()


@pytest.fixture(scope="module")
def offered():
    return interpreted_surface()


def test_nothing_promised_is_gone(offered):
    assert broken(PROMISES, offered) == []


def test_nothing_becomes_public_by_accident(offered):
    assert sorted(set(offered) - set(PROMISES)) == [], (
        "give these an underscore, or promise them for good: python -m tests.surface.listing"
    )


def test_the_compiled_classes_have_the_promised_names_too():
    """A method that a .pxd file declares with cdef is there only when interpreted."""
    missing = []
    for name in by_name(PROMISES):
        if name.startswith("streameval.") and " " not in name:
            owner, _, attribute = name.rpartition(".")
            holder = pkgutil.resolve_name(owner)
            declared = [
                vars(base).get("__annotations__", {}) for base in getattr(holder, "__mro__", ())
            ]
            if not hasattr(holder, attribute) and not any(attribute in each for each in declared):
                missing.append(name)
    assert missing == []


def test_every_other_module_has_an_underscore_or_is_empty():
    public = {module.__file__ for module in modules()}
    exposed = []
    for source in (ROOT / "streameval").rglob("*.py"):
        parts = source.relative_to(ROOT).with_suffix("").parts
        private = any(part.startswith("_") and part != "__init__" for part in parts)
        only_a_docstring = len(ast.parse(source.read_text()).body) <= 1
        if not (private or only_a_docstring or str(source) in public):
            exposed.append(source)
    assert exposed == []


@pytest.mark.parametrize(
    ("now", "fault"),
    [
        ("g(a, b=1, *, c=2)", "f is gone"),
        ("f", "f(a, b=1, *, c=2) became f"),
        ("f(a, b=1)", "f: c is gone"),
        ("f(x, b=1, *, c=2)", "f: a is gone"),
        ("f(a, /, b=1, *, c=2)", "f: a is gone"),
        ("f(a, *, b=1, c=2)", "f: b has moved"),
        ("f(a, new=0, b=1, *, c=2)", "f: b has moved"),
        ("f(a, b=3, *, c=2)", "f: b has lost its default of 1"),
        ("f(a, b=1, *, c=2, new)", "f: more arguments are required"),
        ("f(a=0, b=1, c=2, *, new=0)", None),
    ],
)
def test_what_counts_as_a_break(now, fault):
    assert broken(["f(a, b=1, *, c=2)"], [now]) == ([fault] if fault else [])
