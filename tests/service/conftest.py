"""A test that takes `user` or `serving` runs once on each kind of database."""

from contextlib import ExitStack
from functools import cache

import pytest

from tests.servers.service import serve


@pytest.fixture
def serving(database_kind, new_database):
    """`with serving(home) as user` runs a server of the test's own. A home keeps its database."""
    database_of = cache(lambda home: None if database_kind == "sqlite" else new_database())
    return lambda home, **options: serve(home, database_of(home), **options)


@pytest.fixture(scope="session")
def _shared_servers():
    with ExitStack() as stack:
        yield stack, {}


@pytest.fixture
def user(database_kind, serving, _shared_servers, tmp_path_factory):
    """A user of a server that has no study and no worker."""
    stack, users = _shared_servers
    if database_kind not in users:
        server = serving(tmp_path_factory.mktemp("home"), lease_seconds=600)
        users[database_kind] = stack.enter_context(server)
    yield (user := users[database_kind])
    for study in user.get("/v1/studies", limit=1000)["items"]:
        user.http.delete(f"/v1/studies/{study['id']}").raise_for_status()
    user.sql("DELETE FROM workers")
    user.workers.clear()
