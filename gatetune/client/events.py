"""Following a study's server-sent events across broken connections."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass

import httpx2

from gatetune.client.transport import Transport, route
from gatetune.spec import api

_DOCUMENTS: dict[str, type[api.Study | api.Trial]] = {"study": api.Study, "trial": api.Trial}
_BROKEN = (httpx2.NetworkError, httpx2.ProtocolError, httpx2.TimeoutException)
_RECONNECT_SECONDS = 0.2


@dataclass(frozen=True)
class Event:
    """The study or one of its trials has changed. `Client.events(after=id)` goes on from here."""

    id: int
    document: api.Study | api.Trial


def follow(transport: Transport, study_id: str, after: int) -> Iterator[Event]:
    url = route("studies", study_id)
    while True:
        headers = {"Accept": "text/event-stream", "Last-Event-ID": str(after)}
        response = transport.send("GET", f"{url}/events", headers=headers, stream=True)
        with closing(response), suppress(*_BROKEN):
            # A study with thousands of classes is over the library's limit of 1 MiB.
            for sent in httpx2.EventSource(response, max_event_size=None):
                if sent.event in _DOCUMENTS:
                    after = int(sent.id)
                    yield Event(after, transport.parse(_DOCUMENTS[sent.event], sent.data))
        # A server that shuts down ends its streams as tidily as a study's end does.
        study = transport.call(api.Study, "GET", url)
        if study.state in api.ENDED and study.revision <= after:
            return
        time.sleep(_RECONNECT_SECONDS)
