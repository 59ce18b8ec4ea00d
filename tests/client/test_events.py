from pathlib import Path

import httpx2
import pytest

from gatetune.client import ApiError
from gatetune.spec import api
from tests.home import EXTERNAL


@pytest.fixture(scope="module")
def ended(client):
    return client.optimize(client.submit(EXTERNAL).id, lambda trial: trial.params["rate"])


def test_events_follow_a_study_to_its_end(client):
    study = client.submit(EXTERNAL)
    events = client.events(study.id)
    assert next(events).document.state == "queued"
    study = client.optimize(study.id, lambda trial: trial.number)
    *earlier, last = (event.document for event in events)
    assert last == study
    trials = {each.number: each for each in earlier if isinstance(each, api.Trial)}
    assert [trials[number] for number in range(3)] == list(client.trials(study.id))


def test_events_go_on_from_any_id(client, ended):
    events = list(client.events(ended.id))
    assert len(events) == 4
    for count, event in enumerate(events, 1):
        assert list(client.events(ended.id, after=event.id)) == events[count:]


def test_a_connection_that_breaks_inside_each_event_loses_and_repeats_none(
    client, ended, monkeypatch
):
    unbroken, read = list(client.events(ended.id)), httpx2.Response.iter_text

    def breaking(response):
        first, _, rest = "".join(read(response)).partition("\n\n")
        yield f"{first}\n\n{rest[:40]}"
        raise httpx2.ReadError("connection reset")

    monkeypatch.setattr(httpx2.Response, "iter_text", breaking)
    assert list(client.events(ended.id)) == unbroken


def test_the_events_of_a_deleted_study_end_in_a_refusal(client):
    study = client.submit(EXTERNAL)
    events = client.events(study.id)
    next(events)
    client.delete(study.id)
    with pytest.raises(ApiError) as refusal:
        list(events)
    assert refusal.value.status == 404


def test_an_event_may_be_larger_than_a_mebibyte(client, definition):
    labels = [f"{number:0>200}" for number in range(6000)]
    rows = (f"w{row} w{row % 7},{label}\n" for row, label in enumerate(labels * 3))
    Path(definition["data"]["train"]).write_text("text,label\n" + "".join(rows))
    study = client.cancel(client.submit(definition).id)
    assert list(client.events(study.id))[-1].document.data["classes"] == labels
