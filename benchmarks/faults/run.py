"""The two experiments: studies under faults, and the time to a dead worker's replacement."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http import HTTPStatus

from benchmarks.faults import checks, workload
from benchmarks.faults.kinds import KINDS
from gatetune.client import ApiError
from gatetune.spec.api import ENDED
from tests.servers.programs import until

_STUDIES_AT_ONCE = 3
_FAULTS_AT_ONCE = 3


@dataclass(frozen=True)
class Outcome:
    faults: Counter
    figures: dict
    violations: dict  # by check


def plan(count, chance):
    """Every kind once, and the rest by their shares."""
    kinds = [*KINDS, *chance.choices(list(KINDS), list(KINDS.values()), k=count - len(KINDS))]
    return chance.sample(kinds, len(kinds))


def under_faults(cluster, count, seed, scale=1.0):
    """The seed fixes the studies and the faults. What each fault meets is up to the machine."""
    chance, ledger, studies = random.Random(seed), cluster.ledger, []
    kinds, study_chance = plan(count, chance), random.Random(seed)
    cluster.sql(checks.HISTORY)

    def unended():
        return sum(study.state not in ENDED for study in cluster.client.studies())

    def keep_busy_until(condition):
        looked_at = 0.0

        def step():
            nonlocal looked_at
            if time.monotonic() - looked_at > 0.5:
                for _ in range(_STUDIES_AT_ONCE - unended()):
                    _submit(cluster, studies, study_chance, scale)
                looked_at = time.monotonic()
            return condition()

        until(step, "progress")

    with ThreadPoolExecutor(_FAULTS_AT_ONCE) as pool:
        faults = []
        for kind in kinds:
            # A fault must meet work that is under way, not just the one before it.
            enough = len(ledger.reports) + 2
            keep_busy_until(
                lambda enough=enough: (
                    len(ledger.reports) >= enough
                    and sum(not fault.done() for fault in faults) < _FAULTS_AT_ONCE
                )
            )
            faults.append(pool.submit(kind, cluster, random.Random(chance.random())))
        keep_busy_until(lambda: all(fault.done() for fault in faults))
        for fault in faults:
            fault.result()
    until(lambda: not unended(), "the end of the studies")
    violations = {check.__name__: list(check(cluster, studies)) for check in checks.CHECKS}
    return Outcome(Counter(kind.__name__ for kind in kinds), _figures(cluster), violations)


def takeover_seconds(cluster):
    """From killing a worker until the other one, idle so far, has its trial."""
    endless = {"trials": 1, "max_epochs": 10_000, "patience": None}
    spare, doomed = cluster.workers
    spare.process.terminate()
    spare.process.wait()
    workload.submit(cluster, random.Random(0), budget=endless, confirm=False)
    until(lambda: cluster.ledger.reports, "a first report")
    spare.start()
    until(lambda: len(list(cluster.client.workers())) == 2, "the second worker's arrival")
    holder, killed_at = cluster.ledger.leases[-1].worker, time.monotonic()
    doomed.close()
    heirs = until(lambda: [each for each in cluster.ledger.leases if each.worker != holder])
    return heirs[0].at - killed_at


def _submit(cluster, studies, chance, scale):
    """A user who is told that the disk is full tries again later."""
    try:
        studies.append(workload.submit(cluster, chance, scale))
    except ApiError as error:
        if error.status != HTTPStatus.INSUFFICIENT_STORAGE:
            raise


def _figures(cluster):
    def count(rows):
        return cluster.sql(f"SELECT count(*) FROM {rows}")[0].count

    logs = "".join(server.log.read_text() for server in cluster.servers)
    statuses = cluster.ledger.statuses
    return {
        "studies": count("studies"),
        "trials": count("trials"),
        "epochs": count("trial_epochs"),
        "acknowledged reports": len(checks.accepted(cluster)),
        "leases lost and granted again": count("history WHERE lost"),
        "runs failed by three losses in a row": count("trial_runs WHERE state = 'failed'"),
        "data sets prepared again": logs.count("is prepared again"),
        "models of ended studies trained again": logs.count("is trained again"),
        "answers that the database is away (503)": statuses[503],
        "answers that the disk is full (507)": statuses[507],
    }
