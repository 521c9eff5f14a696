"""Fails if code uses an attribute or a name with an underscore that another folder defines.

Modules with an underscore only keep out of the public surface; import-linter orders those.
"""

import ast
import sys
from collections import defaultdict
from pathlib import Path

# Underscores that others have chosen: named tuples, the interpreter, Spark and confluent-kafka.
FOREIGN = {"_asdict", "_fields", "_make", "_replace", "_getframe", "_jdf", "_jvm"}
# What every Metric offers the rest of the package. Only users are kept from these.
OF_METRICS = {
    "_spec",
    "_value",
    "_estimates",
    "_estimates_of_many",
    "_values_of_many",
    "_describe",
    "_better",
    "_family",
    "_range",
    "_blank",
    "_own",
    "_needs_label",
}
# The public classes of these folders work on each other's state, so they count as one folder.
CORE = {"accumulators", "metrics", "windows", "compare"}


def is_private(name):
    return name.startswith("_") and not name.startswith("__") and name not in FOREIGN | OF_METRICS


def is_own(node):
    """self.x, cls.x or super().x: a class may use what it inherits."""
    owner = node.value.func if isinstance(node.value, ast.Call) else node.value
    return isinstance(owner, ast.Name) and owner.id in ("self", "cls", "super")


def defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_own(node):
            yield node.attr


def used(tree, package):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and not is_own(node):
            yield node.lineno, node.attr
        elif isinstance(node, ast.ImportFrom):
            source = package.parent.joinpath(*(node.module or "").split("."))
            if not source.is_dir():  # or the names are modules
                yield from ((node.lineno, alias.name) for alias in node.names)


def folder_of(path):
    return path.parent.with_name("metrics") if path.parent.name in CORE else path.parent


def reach_ins(package):
    trees = {path: ast.parse(path.read_text("utf-8")) for path in sorted(package.rglob("*.py"))}
    folders = defaultdict(set)  # that define each name
    for path, tree in trees.items():
        for name in defined(tree):
            folders[name].add(folder_of(path))
    for path, tree in trees.items():
        for line, name in used(tree, package):
            if is_private(name) and folders[name] and folder_of(path) not in folders[name]:
                yield f"{path}:{line}: {name} is private to {min(folders[name])}"


if __name__ == "__main__":
    found = list(reach_ins(Path(sys.argv[1] if sys.argv[1:] else "streameval")))
    print(*found, f"{len(found)} uses of another folder's privates.", sep="\n")
    sys.exit(bool(found))
