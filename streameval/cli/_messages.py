"""Everything but results goes to standard error."""

import sys

from streameval.views._terminal_tables import printable


def say(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def warn(message: str) -> None:
    say(f"warning: {message}")
