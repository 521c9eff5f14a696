"""A program run as a reader of the manual would run it."""

import os
import subprocess
import sysconfig


def run_program(command, folder):
    """It must succeed. The `streameval` that it finds is that of the running Python."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done
