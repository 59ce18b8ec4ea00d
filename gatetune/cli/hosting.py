"""Reaching a server, or starting one inside this process."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from gatetune.client import Client
from gatetune.local import Address, NoServerError, find_server
from gatetune.settings import Settings


@contextmanager
def hosted(
    settings: Settings, token: str, host: str = "127.0.0.1", port: int = 0, **options: float
) -> Iterator[Address]:
    """The service on the home's database and blobs, served from a thread."""
    from gatetune.service.app import create_app
    from gatetune.service.server import Server

    settings.make_home()
    worker_token = settings.worker_token and settings.worker_token.get_secret_value()
    app = create_app(settings.database, settings.blobs, token, worker_token=worker_token, **options)
    with Server(app, host, port) as server:
        yield Address(server.url, token, of_this_home=True)


@contextmanager
def embedded(settings: Settings) -> Iterator[Address]:
    """A server for this process alone: no other knows its token."""
    with hosted(settings, secrets.token_hex(24)) as address:
        yield address


@contextmanager
def connected(server: str | None, *, needs_workers: bool = False) -> Iterator[Client]:
    """A client of the server. With none named or running, it reads what the home has stored."""
    settings = Settings()
    with ExitStack() as stack:
        try:
            address = find_server(settings, server)
        except NoServerError:
            if needs_workers or server or settings.server:
                raise
            address = stack.enter_context(embedded(settings))
        yield stack.enter_context(Client(address))
