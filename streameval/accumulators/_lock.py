"""A lock that costs nothing while nobody else wants it."""

import threading
import time

import cython

COMPILED: bool = cython.compiled


class Lock:
    """Not re-entrant. Compiled code tests and sets a flag without letting go of the GIL."""

    def __init__(self) -> None:
        self.held = False
        if not cython.compiled:
            self.mutex = threading.Lock()

    def enter(self) -> int:
        if cython.compiled:
            while self.held:
                time.sleep(1e-5)
            self.held = True
        else:
            self.mutex.acquire()
        return 0

    def leave(self) -> int:
        if cython.compiled:
            self.held = False
        else:
            self.mutex.release()
        return 0

    def __enter__(self) -> None:
        self.enter()

    def __exit__(self, *exception: object) -> None:
        self.leave()
