"""What tests and benchmarks share to run programs and wait for them."""

import socket
import time

PATIENCE = 300  # seconds; only a failure waits this long


class MissingProgramError(Exception):
    """Its message says what to install."""


def free_port():
    """One that stays a server's own while it is down: the system hands out only higher ones."""
    while True:
        with socket.socket() as probe:
            port = 10_000 + time.monotonic_ns() // 1000 % 22_000
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def until(condition, what="it", seconds=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{what} never happened"
        time.sleep(0.02)
    return value
