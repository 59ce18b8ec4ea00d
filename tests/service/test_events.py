"""A study's server-sent events."""

import json
from contextlib import contextmanager

from gatetune.service import events
from tests.service.test_requests import refusal


@contextmanager
def following(user, study, last_id=None, **params):
    """Gives the events as (id, kind, document)."""

    def parse(lines):
        fields = {}
        for line in lines:
            name, _, value = line.partition(": ")
            fields[name] = value
            if not line and "id" in fields:
                yield int(fields.pop("id")), fields["event"], json.loads(fields["data"])

    headers = {} if last_id is None else {"Last-Event-ID": str(last_id)}
    path = f"/v1/studies/{study}/events"
    with user.http.stream("GET", path, headers=headers, params=params) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield parse(response.iter_lines())


def all_events(user, study, last_id=None, **params):
    with following(user, study, last_id, **params) as stream:
        return list(stream)


def test_a_stream_goes_on_at_another_replica_and_ends_with_the_study(tmp_path, serving):
    with serving(tmp_path) as first, serving(tmp_path) as second:
        study = first.submit(budget={"trials": 8, "max_epochs": 9}, pruner="asha")
        worker, seen = first.worker(), []
        with following(first, study) as stream:
            assert next(stream)[1:] == ("study", first.study(study))
            lease = worker.lease()
            worker.call([worker.work(lease)])
            while not any(each.get("state") == "paused" for _, _, each in seen):
                seen.append(next(stream))
        with following(second, study, seen[-1][0]) as stream:
            seen.append(next(stream))
            worker.drain()
            seen += stream
        ids = [each[0] for each in seen]
        assert ids == sorted(set(ids))
        assert seen[-1][1:] == ("study", first.study(study)) and ids[-1] == seen[-1][2]["revision"]
        latest = {trial["number"]: trial for _, kind, trial in seen if kind == "trial"}
        assert [latest[number] for number in range(8)] == first.trials(study)


def test_any_id_resumes_and_a_trial_has_one_event_however_often_it_changed(user, monkeypatch):
    monkeypatch.setattr(events, "_CHANGED", events._CHANGED.limit(3))
    monkeypatch.setattr(events, "_BATCH", 3)
    study = user.submit(budget={"trials": 7, "max_epochs": 9}, pruner="asha")
    user.worker().drain()
    whole = all_events(user, study)
    assert [kind for _, kind, _ in whole] == ["trial"] * 7 + ["study"]
    for index, (last_id, _, _) in enumerate(whole):
        assert all_events(user, study, last_id, after=0) == whole[index + 1 :]
    assert all_events(user, study, after=whole[4][0]) == whole[5:]
    assert all_events(user, study, trials=False) == whole[-1:]


def test_steering_is_an_event_and_deletion_ends_the_stream(user):
    study = user.submit()
    with following(user, study, user.study(study)["revision"]) as stream:
        paused = user.http.post(f"/v1/studies/{study}/pause").json()
        assert next(stream) == (paused["revision"], "study", paused)
        assert user.http.post(f"/v1/studies/{study}/pause").json() == paused
        user.http.delete(f"/v1/studies/{study}")
        assert list(stream) == []
    refusal(user.http.get(f"/v1/studies/{study}/events"), 404)


def test_an_id_that_the_study_never_gave_is_refused(user):
    path = f"/v1/studies/{user.submit()}/events"
    for last_id in "soon", "-1", "9" * 30:
        response = user.http.get(path, headers={"Last-Event-ID": last_id})
        assert refusal(response, 422)["field"].lower() == "last-event-id"
