"""The command line, run in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest

from streameval.cli._app import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        """What a successful run with --format json printed."""
        assert self.code in (0, 1), self.err
        return [json.loads(line) for line in self.out.splitlines()]


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as exited:
        main([str(argument) for argument in arguments])
    return Result(exited.value.code or 0, out.getvalue(), err.getvalue())


def report(*arguments):
    return run("report", *arguments, "--format", "json").rows


def values(*arguments):
    return {row["metric"]: row["value"] for row in report(*arguments)}
