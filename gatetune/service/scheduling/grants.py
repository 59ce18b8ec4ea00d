"""Finds work for a worker: runs that wait, then promotions, then new trials."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import bindparam, or_, select

from gatetune.service.database import Transaction
from gatetune.service.scheduling import phases, proposals, runs, searching
from gatetune.service.scheduling.clock import Timing
from gatetune.service.store import Store
from gatetune.service.tables import Run, Study, Worker
from gatetune.spec.domains import Params
from gatetune.spec.wire import Call

logger = logging.getLogger(__name__)

# Up to this many steps an epoch, a lease is so brief that a round trip would show beside it.
_BRIEF_STEPS = 100_000
_MOST_AT_ONCE = 256

_GOING = (Study.state == "queued") | (Study.state == "running")
_WITH_WORK = (
    select(Study.id, Study.leased_runs, Study.priority)
    .where(_GOING, Study.data_key.is_not(None))
    .where(or_(Study.phase == "search", Study.open_runs > Study.leased_runs))
    .order_by(Study.clock_at.nulls_first(), Study.serial)  # the longest waiting first
)
_LOCK = runs.locking(_GOING & (Study.id == bindparam("study")))
_SEQUENCE = select(Worker.sequence).where(Worker.id == bindparam("worker")).with_for_update()
_HELD = select(Run.id, Run.attempt, Run.study_id).where(Run.worker_id == bindparam("worker"))
_WITH_HOLDER = (
    select(Run, Worker.id)
    .outerjoin(Worker, (Worker.id == Run.last_worker_id) & Worker.present)
    .where(Run.study_id == bindparam("study"), Run.repeat == 0, Run.trial.in_(bindparam("trials")))
)


def grant(store: Store, timing: Timing, call: Call) -> None:
    """Fill the worker's slots, first from the studies that hold least for their priority."""
    wanted = min(call.want + call.ahead, _MOST_AT_ONCE)
    if not wanted:
        return
    with store.read() as tx:
        rows = [
            row for row in tx.connection().execute(_WITH_WORK) if call.only_study in (None, row.id)
        ]
    leased = {row.id: row.leased_runs for row in rows}
    weights = {row.id: 2.0**row.priority for row in rows}
    while wanted and leased:
        study_id = min(leased, key=lambda each: (leased[each] + 1) / weights[each])
        share = max(
            1, math.ceil(wanted * weights[study_id] / sum(map(weights.__getitem__, leased)))
        )
        granted = _Grant(store, timing, call, study_id).take(share)
        wanted -= granted
        leased[study_id] += granted
        if granted < share:
            del leased[study_id]


class _Grant:
    """Leases from one study for one call."""

    def __init__(self, store: Store, timing: Timing, call: Call, study_id: str) -> None:
        self._store, self._timing, self._call, self._study_id = store, timing, call, study_id
        self._granted = 0

    def take(self, count: int) -> int:
        while missing := self._take_existing(count):
            with proposals.sampling_turn:
                sampled = self._sample(missing)
                if not (sampled and self._take_new(count, *sampled)):
                    break
        return self._granted

    def _take_existing(self, count: int) -> int:
        """Returns how many new trials are needed beside those, and may start."""
        with self._locked(count) as (tx, study, room):
            if not (study and room):
                return 0
            found = list(runs.waiting(tx, study, room))
            if len(found) < room:
                found += self._promotions(tx, study)[: room - len(found)]
            self._lease(tx, study, found)
            return len(searching.next_numbers(study, room - len(found)))

    def _promotions(self, tx: Transaction, study: Study) -> list[Run]:
        """A run is left to the worker that holds its state, while this one has better to do."""
        order = searching.promotions(tx, study)
        if not order:
            return []
        rows = tx.execute(_WITH_HOLDER, {"study": study.id, "trials": order})
        own: list[Run] = []
        others: list[Run] = []
        for run, worker_id in sorted(rows, key=lambda row: order.index(row[0].trial)):
            (own if worker_id in (None, self._call.worker.id) else others).append(run)
        return own + others if searching.is_closing(study) else own

    def _sample(self, count: int) -> tuple[int, list[Params]] | None:
        try:
            return proposals.sample(self._store, self._study_id, count)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            # Left as it is, this one study would fail the calls of every worker.
            logger.exception("The sampler of study %s failed", self._study_id)
            self._fail(f"The sampler failed: {error}")
            return None

    def _take_new(self, count: int, first: int, proposed: list[Params]) -> int:
        """Returns the room that is left, since a trial was unfit or its number was taken."""
        with self._locked(count) as (tx, study, room):
            if study is None:
                return 0
            if study.trial_count != first:
                return room
            allowed = len(searching.next_numbers(study, room))
            trainable = proposals.store(tx, study, proposed[:allowed])
            self._lease(tx, study, trainable)
            phases.advance(tx, study)
            return room - len(trainable)

    def _lease(self, tx: Transaction, study: Study, found: list[Run]) -> None:
        if found and not study.leased_runs:
            self._timing.tick(study, tx.now)
        for run in found:
            runs.lease(tx, study, run, self._call.worker.id)
        self._granted += len(found)

    def _fail(self, error: str) -> None:
        with self._locked(0) as (tx, study, _):
            if study:
                phases.end(tx, study, "failed", error)

    @contextmanager
    def _locked(self, count: int) -> Iterator[tuple[Transaction, Study | None, int]]:
        """The study, unless it has ended or the call is out of date, and how much more to grant."""
        call = self._call
        with self._store.write() as tx:
            current = tx.connection().scalar(_SEQUENCE, {"worker": call.worker.id}) == call.sequence
            if not (current and (study := tx.scalar(_LOCK, {"study": self._study_id}))):
                yield tx, None, 0
                return
            yield tx, study, max(0, min(self._free(tx, study), count - self._granted))

    def _free(self, tx: Transaction, study: Study) -> int:
        call = self._call
        held = tx.connection().execute(_HELD, {"worker": call.worker.id}).all()
        # A lease that the call does not mention is on its way to the worker, or will be again.
        underway = {(run, attempt) for run, attempt, _ in held} - {r.key for r in call.reports}
        # One that waits in a queue must not be stuck behind a long one, or leave others idle.
        may_queue = (
            study.plan.problem is not None
            and study.plan.problem.train_steps <= _BRIEF_STEPS
            and all(row.study_id == study.id for row in held)
            and not searching.is_closing(study)
        )
        return call.want + (call.ahead if may_queue else 0) - len(underway)
