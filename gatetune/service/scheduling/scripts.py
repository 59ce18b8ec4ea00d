"""Ask, report and tell: the leases of users' own scripts, in studies of `task: external`.

A script cannot pause, so the pruner stops its trial where it would pause one of ours. Nor has it a
checkpoint, so a trial that is handed out again starts anew.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import bindparam, or_, select

from gatetune.errors import InputError
from gatetune.search import ladder
from gatetune.service import trials
from gatetune.service.problems import ConflictError, NotFoundError
from gatetune.service.scheduling import leaders, phases, proposals, reports, runs, searching
from gatetune.service.scheduling.clock import Timing, time_is_up
from gatetune.service.storage.database import Transaction
from gatetune.service.storage.store import Store
from gatetune.service.storage.tables import Json, Run, Study
from gatetune.spec import api
from gatetune.spec.domains import Params

# Beyond this, a mean or a spread of values would overflow.
_HUGE = 1e150
_RUN = select(Run).filter_by(
    study_id=bindparam("study"), repeat=bindparam("repeat"), trial=bindparam("trial")
)
_OF_HOLDER = select(Run).filter_by(worker_id=bindparam("holder"))


def ask(
    store: Store, timing: Timing, study_id: str, seconds: float, key: str | None
) -> api.LeasedTrial | None:
    """A run that waits, else a new trial; None if there is neither just now."""
    # No worker's id has a colon. A repeat with the same key finds the lease under this name.
    holder = f"script:{study_id}:{key or secrets.token_hex(8)}"

    def lease(first: int | None, proposed: list[Params]) -> tuple[Study, api.LeasedTrial | None]:
        with store.write() as tx:
            study = _locked(tx, study_id)
            runs.refuse_if_ended(study)
            timing.tick(study, tx.now)
            run = tx.scalar(_OF_HOLDER, {"holder": holder}) if key and study.leased_runs else None
            if run is None and study.state != "paused" and not time_is_up(study):
                if study.trial_count == first:
                    proposals.store(
                        tx, study, proposed[: len(searching.next_numbers(study, len(proposed)))]
                    )
                run = next(iter(runs.waiting(tx, study, 1)), None)
                if run:
                    _start(tx, study, run, holder, seconds)
            phases.advance(tx, study)
            return study, _leased(study, run) if run else None

    study, trial = lease(None, [])
    while not trial and study.state != "paused" and searching.next_numbers(study, 1):
        with proposals.sampling_turn:
            if sampled := proposals.sample(store, study_id, _batch(study)):
                study, trial = lease(*sampled)
            else:
                study, trial = lease(None, [])
    return trial


def report(
    store: Store, timing: Timing, study_id: str, number: int, news: api.TrialReport
) -> api.Decision:
    with _holding(store, timing, study_id, number, news) as (tx, study, run):
        values = (
            [*news.earlier, news.value]
            if news.epoch or "value" in news.model_fields_set
            else news.earlier
        )
        _record_new(tx, study, run, values, news.epoch)
        if run.job and time_is_up(study) and run.epochs:
            _end(tx, study, run, "pruned" if run.repeat else "complete", runs.OUT_OF_TIME)
        reason = _why_finished(study, run) if run.job else run.reason
        action = "continue" if run.job and not reason else "stop"
        return api.Decision(
            action=action, state=run.state, reason=reason, next_decision=_next_decision(study, run)
        )


def tell(store: Store, timing: Timing, study_id: str, number: int, news: api.Tell) -> api.Trial:
    with _holding(store, timing, study_id, number, news) as (tx, study, run):
        _record_new(tx, study, run, news.earlier, news.epoch)
        if not run.job:
            told = run.state == "complete" and run.reason != runs.OUT_OF_TIME
            if told and news.value not in (None, run.value):
                raise ConflictError(f"Trial {number} was told before, with the value {run.value}.")
        elif news.state == "failed":
            _end(tx, study, run, "failed", news.reason or "Its script said that it failed.")
        elif news.value is not None and not abs(news.value) < _HUGE:
            _diverge(tx, study, run, news.value)
        elif news.value is None and run.value is None and news.state == "complete":
            raise InputError("is required, since the trial has reported none", "value")
        else:
            if news.value not in (None, run.value):
                _set_value(study, run, news.value, None)
            _end(tx, study, run, news.state, news.reason)
        return trials.document(study.plan, run)


def expire(store: Store, timing: Timing) -> None:
    """Free the trials of silent scripts, and keep up the clock between the calls of slow ones."""
    with store.read() as tx:
        stale = Study.clock_at < tx.now - timedelta(seconds=timing.long_poll)
        lapsed = select(Run.study_id).where(Run.worker_id > "", Run.lease_until < tx.now)
        leasing = select(Study.id).where(
            Study.state.in_(("running", "paused")), Study.leased_runs > 0
        )
        due = tx.scalars(
            leasing.where(Study.data_key.is_(None), or_(stale, Study.id.in_(lapsed)))
        ).all()
    for study_id in due:
        with store.write() as tx:
            for study in tx.scalars(runs.locking(Study.id == study_id)).all():
                timing.tick(study, tx.now)
                silent = (runs.is_open(), Run.worker_id.is_not(None), Run.lease_until < tx.now)
                for run in runs.find(tx, study, *silent):
                    runs.crash(
                        tx, study, run, f"its script was silent for {run.lease_seconds:g} s."
                    )
                phases.advance(tx, study)


def _locked(tx: Transaction, study_id: str) -> Study:
    study = runs.lock_study(tx, study_id)
    if not study.is_external:
        raise InputError("only a study of `task: external` hands out its trials", "task")
    return study


@contextmanager
def _holding(
    store: Store, timing: Timing, study_id: str, number: int, about: api.AboutTrial
) -> Iterator[tuple[Transaction, Study, Run]]:
    """The run of the caller's attempt, with its lease renewed unless it has ended."""
    with store.write() as tx:
        study = _locked(tx, study_id)
        run = tx.scalar(_RUN, {"study": study_id, "repeat": about.repeat, "trial": number})
        if run is None and not about.repeat:
            raise NotFoundError("trial", number)
        if run is None or run.attempt != about.attempt or run.last_worker_id is None:
            raise ConflictError(f"Attempt {about.attempt} does not hold trial {number}.")
        if run.job:
            timing.tick(study, tx.now)
            if run.worker_id is None:
                runs.restore(study, run)
            run.lease_until = tx.now + timedelta(seconds=run.lease_seconds or 0)
        yield tx, study, run


def _batch(study: Study) -> int:
    """Proposals are cheaper several at a time, and in a long study one result changes little."""
    return min(1 + study.trial_count // 100, 8)


def _start(tx: Transaction, study: Study, run: Run, holder: str, seconds: float) -> None:
    if run.epochs:
        runs.erase_curve(tx, run)
        run.epochs = 0
        _set_value(study, run, None, None)
    runs.lease(tx, study, run, holder)
    run.seconds, run.lease_seconds = 0.0, seconds
    run.lease_until = tx.now + timedelta(seconds=seconds)


def _leased(study: Study, run: Run) -> api.LeasedTrial:
    return api.LeasedTrial(
        number=run.trial,
        params=run.params,
        seed=run.seed,
        attempt=run.attempt,
        repeat=run.repeat,
        max_epochs=study.plan.max_epochs,
        lease_seconds=run.lease_seconds,
    )


def _record_new(
    tx: Transaction, study: Study, run: Run, values: Sequence[float | None], last: int | None
) -> None:
    """`values` are those of the epochs up to `last`. Those that are known are repeats."""
    first = last - len(values) + 1 if last else run.epochs + 1
    if run.job and not 0 < first <= run.epochs + 1:
        raise InputError(
            f"should be {run.epochs + len(values)}: epochs count from 1, with no gaps", "epoch"
        )
    new = values[run.epochs + 1 - first :] if run.job else []
    points, why_pruned = [], None
    for value in new:
        if why_pruned or value is None or not abs(value) < _HUGE:
            break
        points.append(_next_point(tx, study, run, value))
        why_pruned = _why_pruned(tx, study, run, value)
    if points:
        tx.connection().execute(reports.NEW_POINTS, points)
    if why_pruned:
        _end(tx, study, run, "pruned", why_pruned)
    elif len(points) < len(new):
        _diverge(tx, study, run, new[len(points)])


def _next_decision(study: Study, run: Run) -> int:
    """The first epoch to come at which a finite value can stop the trial."""
    plan, stops = study.plan, [study.plan.max_epochs]
    if plan.patience:
        stops.append((run.best_epoch or 0) + plan.patience)
    if plan.pruner != "none" and not searching.trains_through(study, run):
        stops.append(ladder.next_judgement(run.epochs) if plan.pruner == "asha" else 0)
    return max(min(stops), run.epochs + 1)


def _next_point(tx: Transaction, study: Study, run: Run, value: float) -> Json:
    """Move the run on by an epoch, and return the row for its curve."""
    before, run.seconds = run.seconds, _elapsed(tx, run)
    run.epochs += 1
    runs.touch(study, run)
    if study.plan.loss(value) < run.standing[0]:
        _set_value(study, run, value, run.epochs)
    key = {"study_id": study.id, "repeat": run.repeat, "trial": run.trial, "epoch": run.epochs}
    return key | {"value": value, "seconds": run.seconds - before}


def _why_pruned(tx: Transaction, study: Study, run: Run, value: float) -> str | None:
    """Judges the run's latest epoch, whose point is not stored yet."""
    plan, epoch = study.plan, run.epochs
    if searching.trains_through(study, run) or epoch >= plan.max_epochs:
        return None
    if plan.pruner == "asha" and epoch == ladder.next_judgement(epoch - 1):
        others = searching.entries(tx, study, epoch)[run.trial % plan.arm_count]
        if not ladder.survives(plan.loss(value), others):
            return f"It was not in the best third at epoch {epoch}."
    cutoff = searching.cutoffs(tx, study, run, epoch).get(epoch)
    if cutoff is not None and run.standing[0] > plan.loss(cutoff):
        return f"It was behind the median at epoch {epoch}."
    return None


def _why_finished(study: Study, run: Run) -> str | None:
    plan = study.plan
    if time_is_up(study):
        return runs.OUT_OF_TIME
    if plan.patience and run.epochs - (run.best_epoch or 0) >= plan.patience:
        return "It stopped improving."
    return "It has reached max_epochs." if run.epochs >= plan.max_epochs else None


def _set_value(study: Study, run: Run, value: float | None, epoch: int | None) -> None:
    run.value, run.best_epoch = value, epoch
    run.loss = None if value is None else study.plan.loss(value)


def _elapsed(tx: Transaction, run: Run) -> float:
    return max(run.seconds, (tx.now - (run.leased_at or tx.now)).total_seconds())


def _diverge(tx: Transaction, study: Study, run: Run, value: float | None) -> None:
    study.unfit_trials += not run.repeat
    _end(
        tx,
        study,
        run,
        "failed",
        f"It diverged: its value was {'null' if value is None else value}.",
    )


def _end(
    tx: Transaction, study: Study, run: Run, state: api.TrialState, reason: str | None
) -> None:
    run.seconds = _elapsed(tx, run)
    runs.end(tx, study, run, state, reason)
    bar = study.weights_bar
    if not run.repeat and run.loss is not None and (bar is None or run.loss < study.plan.loss(bar)):
        leaders.refresh(tx, study)
    phases.advance(tx, study)
