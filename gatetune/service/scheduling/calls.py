"""Answers a worker's call, and notices the workers that have stopped calling."""

import math
from collections.abc import Iterator
from datetime import timedelta

from sqlalchemy import bindparam, select

from gatetune.service.database import Transaction
from gatetune.service.scheduling import grants, leaders, leases, phases, reports, runs
from gatetune.service.scheduling.clock import Timing
from gatetune.service.store import Store
from gatetune.service.tables import Run, Study, Worker
from gatetune.spec.wire import Answer, Call, LeaseKey

_ITS_OWN = Run.worker_id == bindparam("worker")
_ITS_RUNS = select(Run).where(_ITS_OWN).order_by(Run.id)
_ITS_STUDIES = runs.locking(Study.id.in_(select(Run.study_id).where(_ITS_OWN)))
_WORKER = select(Worker).where(Worker.id == bindparam("worker")).with_for_update()


def exchange(store: Store, timing: Timing, call: Call) -> Answer:
    with store.write() as tx:
        current = _check_in(tx, call)
        if current and (call.reports or call.leaving):
            _take_reports(tx, store, timing, call)
    if current and not call.leaving:
        grants.grant(store, timing, call)
    with store.read() as tx:
        return leases.answer(tx, timing, call)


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
            for study, held in _holdings(tx, worker_id):
                for run in held:
                    runs.crash(tx, study, run, f"{worker.host} stopped answering.")
                if study.phase == "search":
                    leaders.refresh(tx, study)
                phases.advance(tx, study)
            tx.delete(worker)


def _check_in(tx: Transaction, call: Call) -> bool:
    """Renew the worker's leases, unless a later call has overtaken this one."""
    worker = tx.scalar(_WORKER, {"worker": call.worker.id})
    if worker and call.sequence < worker.sequence:
        return False
    worker = worker or Worker(seen_at=tx.now, epochs_per_minute=0.0)
    faded = math.exp(min(0.0, (worker.seen_at - tx.now) / timedelta(minutes=1)))
    epochs = sum(len(each.epochs) for each in call.reports if call.sequence != worker.sequence)
    worker.epochs_per_minute = worker.epochs_per_minute * faded + epochs
    worker.only_study = call.only_study
    worker.sequence, worker.present, worker.seen_at = call.sequence, not call.leaving, tx.now
    for field, value in call.worker:
        setattr(worker, field, value)
    tx.add(worker)
    return True


def _take_reports(tx: Transaction, store: Store, timing: Timing, call: Call) -> None:
    by_lease = {report.key: report for report in call.reports}
    for study, held in _holdings(tx, call.worker.id):
        timing.tick(study, tx.now)
        for run in held:
            if report := by_lease.get(LeaseKey(run.id, run.attempt)):
                reports.apply(tx, store.blobs, study, run, report)
            if call.leaving and run.job and run.worker_id:
                runs.queue(tx, study, run, run.job)
        phases.advance(tx, study)


def _holdings(tx: Transaction, worker_id: str) -> Iterator[tuple[Study, list[Run]]]:
    """The studies in which the worker holds runs, locked, each with those runs."""
    studies = tx.scalars(_ITS_STUDIES, {"worker": worker_id}).all()
    held = tx.scalars(_ITS_RUNS, {"worker": worker_id}).all()
    for study in studies:
        yield study, [run for run in held if run.study_id == study.id]
