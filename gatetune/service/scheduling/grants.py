"""Finds work for a worker: runs to take up again, then promotions, then new trials."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import bindparam, or_, select, update

from gatetune.service.database import Transaction
from gatetune.service.scheduling import phases, proposals, runs, searching, shares
from gatetune.service.scheduling.clock import Timing
from gatetune.service.store import Store
from gatetune.service.tables import Run, Study, Worker
from gatetune.spec.domains import Params
from gatetune.spec.wire import Call

logger = logging.getLogger(__name__)

# Up to this many steps an epoch, a lease is so brief that a round trip would show beside it.
_BRIEF_STEPS = 100_000
_MOST_AT_ONCE = 256
# Proposals are cheaper several at a time. Beside so many trials under way, of which the sampler
# knows nothing yet, one that is made early loses nothing.
_LEASES_PER_SPARE = 16
_MOST_SPARE = 15

FOR_WORKERS = ((Study.state == "queued") | (Study.state == "running")) & Study.data_key.is_not(None)

_WITH_WORK = (
    select(Study.id, Study.priority, Study.leased_runs, Study.seconds_used)
    .where(FOR_WORKERS, Study.drained_at != Study.revision)
    .where(or_(Study.phase == "search", Study.open_runs > Study.leased_runs))
    .order_by(Study.serial)
)
_ITSELF = Study.id == bindparam("study")
_LOCK = runs.locking(FOR_WORKERS & _ITSELF)
_DRAINED = update(Study).where(_ITSELF).values(drained_at=Study.revision)
_SEQUENCE = select(Worker.sequence).where(Worker.id == bindparam("worker")).with_for_update()
_HELD = select(Run.id, Run.attempt, Run.study_id).where(Run.worker_id == bindparam("worker"))
_WITH_HOLDER = (
    select(Run.trial, Worker.id)
    .outerjoin(Worker, (Worker.id == Run.last_worker_id) & Worker.present)
    .where(Run.study_id == bindparam("study"), Run.repeat == 0, Run.trial.in_(bindparam("trials")))
)
_TRIALS = select(Run).where(
    Run.study_id == bindparam("study"), Run.repeat == 0, Run.trial.in_(bindparam("trials"))
)


def offers(tx: Transaction, call: Call) -> list[shares.Claim]:
    """The claims of the studies that may have work for this call."""
    # A heartbeat that asks only for leases to queue has been refused them before.
    asks = call.want or (call.ahead and any(report.outcome for report in call.reports))
    if call.leaving or not asks:
        return []
    rows = tx.connection().execute(_WITH_WORK).all()
    return shares.claims(row for row in rows if call.only_study in (None, row.id))


def grant(store: Store, timing: Timing, call: Call, claims: list[shares.Claim]) -> None:
    """Fill the worker's slots. A lease that it queued would take the turn of another study."""
    wanted = min(call.want + call.ahead * (len(claims) == 1), _MOST_AT_ONCE)
    while wanted and claims:
        claim, share = shares.first_share(claims, wanted)
        granted = _Grant(store, timing, call, claim.study).take(share)
        wanted -= granted
        claim.held += granted
        if granted < share:
            claims.remove(claim)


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
        """Returns how many new trials to make, if those that there are do not fill the room."""
        with self._locked(count) as (tx, study, room):
            if not (study and room):
                return 0
            waiting = runs.waiting(tx, study, room)
            found = [run for run in waiting if run.attempt]
            found += self._promotions(tx, study, room - len(found))
            found += [run for run in waiting if not run.attempt][: room - len(found)]
            self._lease(tx, study, found)
            if len(found) == room:
                return 0
            spare = 0 if searching.is_closing(study) else study.leased_runs // _LEASES_PER_SPARE
            missing = searching.next_numbers(study, room - len(found) + min(spare, _MOST_SPARE))
            if not missing:
                # Until the study changes, no other call need take its lock to learn the same.
                tx.flush()
                tx.connection().execute(_DRAINED, {"study": study.id})
            return len(missing)

    def _promotions(self, tx: Transaction, study: Study, count: int) -> list[Run]:
        """A run is left to the worker that holds its state, while this one has better to do."""
        order = searching.promotions(tx, study) if count else []
        if not order:
            return []
        rows = tx.connection().execute(_WITH_HOLDER, {"study": study.id, "trials": order})
        own = {trial for trial, holder in rows.all() if holder in (None, self._call.worker.id)}
        chosen = [trial for trial in order if trial in own]
        if searching.is_closing(study):
            chosen += [trial for trial in order if trial not in own]
        if not chosen:
            return []
        found = tx.scalars(_TRIALS, {"study": study.id, "trials": chosen[:count]})
        return sorted(found, key=lambda run: chosen.index(run.trial))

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
            if not (study and room):
                return 0
            if study.trial_count != first:
                return room
            allowed = len(searching.next_numbers(study, len(proposed)))
            taken = proposals.store(tx, study, proposed[:allowed])[:room]
            self._lease(tx, study, taken)
            phases.advance(tx, study)
            return room - len(taken)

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
        call, worker = self._call, {"worker": self._call.worker.id}
        with self._store.write() as tx:
            current = tx.connection().scalar(_SEQUENCE, worker) == call.sequence
            held = tx.connection().execute(_HELD, worker).all()
            if not (current and (study := tx.scalar(_LOCK, {"study": self._study_id}))):
                yield tx, None, 0
                return
            # A lease that the call does not mention is on its way to the worker, or will be again.
            underway = {(run, attempt) for run, attempt, _ in held} - {r.key for r in call.reports}
            may_queue = call.ahead and _may_queue(study, {row.study_id for row in held})
            free = call.want + (call.ahead if may_queue else 0) - len(underway)
            yield tx, study, max(0, min(free, count - self._granted))


def _may_queue(study: Study, behind: set[str]) -> bool:
    """A lease that waits in a queue must not be stuck behind a long one, or leave others idle."""
    return (
        study.plan.problem is not None
        and study.plan.problem.train_steps <= _BRIEF_STEPS
        and behind <= {study.id}
        and not searching.is_closing(study)
    )
