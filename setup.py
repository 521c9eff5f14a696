"""Compile the hot loops. Where that fails, the same sources run interpreted."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

# A module is compiled when a .pxd file beside it gives its C types.
COMPILED = [
    source
    for types in sorted(Path("streameval").rglob("*.pxd"))
    if (source := types.with_suffix(".py")).exists()
]
# Cython's own support code, built and imported once in place of once a module.
SUPPORT = "streameval.accumulators._support"
CHECKED = bool(os.environ.get("STREAMEVAL_BOUNDS_CHECKS"))
# Exact sums need each product rounded on its own, as the interpreter rounds it.
FLAGS = ["/fp:strict"] if sys.platform == "win32" else ["-O3", "-g0", "-ffp-contract=off"]


class AllOrNothing(build_ext):
    """Compiled modules call each other in C, so a partial set could not be imported."""

    def run(self):
        try:
            super().run()
        except (BaseError, CCompilerError, OSError) as error:
            if os.environ.get("STREAMEVAL_MUST_COMPILE"):
                raise
            for extension in self.extensions:
                Path(self.build_lib, self.get_ext_filename(extension.name)).unlink(missing_ok=True)
                Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
            self.extensions = []
            print(f"streameval: no compiled core ({error}); it will run interpreted.")


def extensions():
    Path("build/support").mkdir(parents=True, exist_ok=True)
    sources = {".".join(path.with_suffix("").parts): path.as_posix() for path in COMPILED}
    sources[SUPPORT] = "build/support/_support.c"
    return cythonize(
        [Extension(name, [source], extra_compile_args=FLAGS) for name, source in sources.items()],
        shared_utility_qualified_name=SUPPORT,
        build_dir="build/checked" if CHECKED else "build/c",
        compiler_directives={
            "language_level": 3,
            "auto_pickle": False,
            "binding": False,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
        },
    )


setup(
    cmdclass={"build_ext": AllOrNothing},
    options={"build_ext": {"parallel": os.cpu_count()}},
    # The Makefile installs without compiling, and then compiles in place, where it can keep up.
    ext_modules=[] if os.environ.get("STREAMEVAL_SKIP_COMPILE") else extensions(),
)
