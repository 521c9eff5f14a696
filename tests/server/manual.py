"""For tests that follow the manual's commands."""

import shlex

from tests import test_docs


def check_install(line):
    test_docs.check_install(shlex.split(line, comments=True))
