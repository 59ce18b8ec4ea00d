"""Answers a worker's call, and notices the workers that have stopped calling.

Most calls are heartbeats. Those lock no study, and change only the worker's own row.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import bindparam, select, update
from sqlalchemy.exc import IntegrityError

from gatetune.service.database import Transaction
from gatetune.service.scheduling import grants, leaders, leases, phases, reports, runs
from gatetune.service.scheduling.clock import Timing
from gatetune.service.store import Store
from gatetune.service.tables import Run, Study, Worker
from gatetune.spec.wire import Answer, Call, LeaseKey

_ITSELF = Worker.id == bindparam("worker")
_LAST_CALL = (
    select(Worker.sequence, Worker.present, Worker.seen_at, Worker.epochs_per_minute)
    .where(_ITSELF)
    .with_for_update()
)
_RENEW = update(Worker).where(_ITSELF)
_STUDIES = runs.locking(Study.id.in_(bindparam("studies")))
_ITS_RUNS = (
    select(Run)
    .where(Run.id.in_(bindparam("runs")), Run.worker_id == bindparam("worker"))
    .order_by(Run.id)
)


def exchange(store: Store, timing: Timing, call: Call) -> Answer:
    with suppress(IntegrityError):  # two copies of a worker's first call both made its row
        return _exchange(store, timing, call)
    return _exchange(store, timing, call)


def expire_workers(store: Store, timing: Timing) -> None:
    """Forget the workers that have been silent for a lease period, and free their runs."""
    with store.read() as tx:
        silent = Worker.seen_at < tx.now - timedelta(seconds=timing.lease)
        suspects = tx.scalars(select(Worker.id).where(silent)).all()
    for worker_id in suspects:
        with store.write() as tx:
            worker = tx.scalar(
                select(Worker).where(Worker.id == worker_id, silent).with_for_update()
            )
            if worker is None:
                continue
            held = leases.held(tx, worker_id)
            for study, lost in _locked(tx, worker_id, {row.study_id for row in held}, held):
                for run in lost:
                    runs.crash(tx, study, run, f"{worker.host} stopped answering.")
                if study.phase == "search":
                    leaders.refresh(tx, study)
                phases.advance(tx, study)
            tx.delete(worker)


def _exchange(store: Store, timing: Timing, call: Call) -> Answer:
    with store.write() as tx:
        current = _check_in(tx, call)
        held = leases.held(tx, call.worker.id)
        changed = current and _take_reports(tx, store, timing, call, held)
        offers = grants.offers(tx, call) if current else []
        if not offers:
            held = leases.held(tx, call.worker.id) if changed else held
            return leases.answer(tx, timing, call, held)
    grants.grant(store, timing, call, offers)
    with store.read() as tx:
        return leases.answer(tx, timing, call, leases.held(tx, call.worker.id))


def _check_in(tx: Transaction, call: Call) -> bool:
    """Renew the worker's leases, unless a later call has overtaken this one."""
    last = tx.connection().execute(_LAST_CALL, {"worker": call.worker.id}).first()
    if last and call.sequence < last.sequence:
        return False
    # A count that fades within about a minute. A repeated call adds nothing to it.
    epochs: float = sum(len(report.epochs) for report in call.reports)
    if last:
        faded = math.exp(min(0.0, (last.seen_at - tx.now) / timedelta(minutes=1)))
        epochs = last.epochs_per_minute * faded + epochs * (call.sequence > last.sequence)
    row = dict(call.worker) | {
        "sequence": call.sequence,
        "present": not call.leaving,
        "only_study": call.only_study,
        "seen_at": tx.now,
        "epochs_per_minute": epochs,
    }
    if last and last.present == row["present"]:
        row["worker"] = row.pop("id")
        tx.connection().execute(_RENEW, row)
    else:
        tx.merge(Worker(**row))  # slower, but the log of arrivals and departures sees it
    return True


def _take_reports(
    tx: Transaction, store: Store, timing: Timing, call: Call, held: list[leases.Held]
) -> bool:
    """Returns whether any study was changed: by news, or because its clock was due."""
    news = {report.key: report for report in call.reports if report.has_news}
    changing = [row for row in held if call.leaving or (row.run, row.attempt) in news]
    due = [row for row in held if timing.is_due(row, tx.now)]
    studies = {row.study_id for row in (*changing, *due)}
    for study, its_runs in _locked(tx, call.worker.id, studies, changing):
        timing.tick(study, tx.now)
        for run in its_runs:
            if report := news.get(LeaseKey(run.id, run.attempt)):
                reports.apply(tx, store.blobs, study, run, report)
            if call.leaving and run.job and run.worker_id:
                runs.queue(tx, study, run, run.job)
        phases.advance(tx, study)
    tx.flush()
    return bool(studies)


def _locked(
    tx: Transaction, worker_id: str, study_ids: set[str], held: Iterable[leases.Held]
) -> Iterator[tuple[Study, list[Run]]]:
    """These studies, locked, each with those of the runs that the worker holds even then."""
    studies = tx.scalars(_STUDIES, {"studies": list(study_ids)}).all() if study_ids else []
    ids = [row.run for row in held]
    found = tx.scalars(_ITS_RUNS, {"runs": ids, "worker": worker_id}).all() if ids else []
    for study in studies:
        yield study, [run for run in found if run.study_id == study.id]
