from tests.service import lease_machine


def test_no_order_of_events_breaks_a_lease_a_budget_or_a_result(user):
    lease_machine.check(user, examples=8, steps=25)
