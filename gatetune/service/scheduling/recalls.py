"""Takes slots back from studies that hold more than their share, when others have waited for them.

Brief leases even out by themselves, since each slot that comes free goes where it is due.
"""

from collections import Counter
from datetime import timedelta

from sqlalchemy import ColumnElement, select

from gatetune.service.database import Transaction
from gatetune.service.scheduling import grants, runs, searching, shares
from gatetune.service.scheduling.clock import Timing
from gatetune.service.store import Store
from gatetune.service.tables import Run, Study, Worker

_SHARERS = select(Study).where(grants.FOR_WORKERS).order_by(Study.serial)
# A worker that serves one study alone has no slot to offer to another.
_IN_POOL: ColumnElement[bool] = Run.worker_id.in_(select(Worker.id).filter_by(only_study=None))
_LEASES = select(Run.id, Run.study_id, Run.recalled).where(_IN_POOL, Run.job == "train")
_YOUNGEST_FIRST = _LEASES.order_by(Run.leased_at.desc(), Run.id.desc())  # they lose the least


def rebalance(store: Store, timing: Timing) -> None:
    """Recall the youngest leases of those with too many. Their workers hand them back."""
    with store.read() as tx:
        studies = tx.scalars(_SHARERS).all()
        held = tx.execute(_YOUNGEST_FIRST).all() if len(studies) > 1 else []
        if any(row.recalled for row in held):
            return  # those slots are on their way
        claims, movable = shares.claims(studies), Counter(row.study_id for row in held)
        demand = Counter({study.id: _demand(tx, study, len(held)) for study in studies if held})
        short = +shares.transfers(claims, demand, movable)
        cutoff = tx.now - timedelta(seconds=timing.patience)
    overdue = {s.id for s in studies if s.id in short and s.short_since and s.short_since <= cutoff}
    owed = Counter({study_id: demand[study_id] for study_id in overdue})
    losses = -shares.transfers(claims, owed, movable)
    for study in studies:
        waits = study.id in short and study.id not in overdue
        lost = [row.id for row in held if row.study_id == study.id][: losses[study.id]]
        if lost or waits != bool(study.short_since):
            _mark(store, study, lost, waits=waits)


def _demand(tx: Transaction, study: Study, most: int) -> int:
    """How many more slots the study could use now."""
    if study.drained_at == study.revision:
        return 0
    further = searching.next_numbers(study, most) or searching.promotions(tx, study)
    return study.open_runs - study.leased_runs + len(further)


def _mark(store: Store, seen: Study, lost: list[int], *, waits: bool) -> None:
    with store.write() as tx:
        for study in tx.scalars(runs.locking(Study.id == seen.id)).all():
            study.short_since = study.short_since or tx.now if waits else None
            for run in runs.find(tx, study, Run.id.in_(lost), Run.worker_id.is_not(None)):
                run.recalled = True
