from gatetune.search.ladder import RUNG_WINDOW


def test_a_slow_trial_is_promoted_though_many_newer_ones_passed_it(user):
    study = user.submit(budget={"trials": 500, "max_epochs": 3}, pruner="asha")
    slow, fast = user.worker(score=lambda lease, epoch: 0.99), user.worker(slots=32)
    lease = slow.lease()
    last = fast.drain(until=lambda lease: lease.trial > RUNG_WINDOW + 32)
    assert last is not None

    promoted = slow.lease([slow.work(lease)])

    assert (promoted.study, promoted.trial, promoted.epochs_done) == (study, 0, 1)


def test_auto_fills_32_slots_with_its_first_call(user):
    user.submit(budget={"seconds": 30}, sampler="auto", pruner="asha", space=None)
    leases = user.worker(slots=32).call(want=32).leases
    assert len({lease.spec.config for lease in leases}) == 32
