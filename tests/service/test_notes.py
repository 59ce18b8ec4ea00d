import pytest


@pytest.mark.parametrize(("score", "doubted"), [(0.55, True), (0.75, False)])
def test_a_lead_over_the_baseline_that_may_be_chance_is_told(user, score, doubted):
    study = user.submit()
    user.worker(test_score=score).drain()
    result = user.study(study)["result"]
    assert result["beats_baseline"]
    assert any("may be chance" in note for note in result["notes"]) == doubted


def test_a_trial_that_time_left_paused_is_not_said_to_have_lost(user):
    study = user.submit(budget={"seconds": 100, "max_epochs": 9}, pruner="asha")
    worker = user.worker()
    done = worker.work(worker.lease())
    user.spend(study, 100)
    worker.drain([done])
    assert "time ran out" in user.trials(study)[0]["reason"]
