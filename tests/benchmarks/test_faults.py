from benchmarks.faults import cluster, run
from benchmarks.faults.kinds import KINDS


def test_studies_come_through_one_fault_of_each_kind(postgres, tmp_path):
    with cluster.running(tmp_path / "run", postgres, workers=2, lease_seconds=2) as team:
        outcome = run.under_faults(team, len(KINDS), seed=0, scale=0.1)
    assert not any(outcome.violations.values()), outcome.violations
    assert len(outcome.faults) == len(KINDS) and outcome.figures["acknowledged reports"] > 20
