"""A study's trials as Optuna's tools read them."""

import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import StaticPool

from gatetune.spec import api
from gatetune.spec.domains import Choices, Domain
from gatetune.spec.resolve import ResolvedStudy

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


def optuna_database(
    study: ResolvedStudy,
    name: str,
    trials: Sequence[api.Trial],
    curves: Mapping[int, dict[int, float]],
) -> bytes:
    """An SQLite file in Optuna's schema."""
    space = study.search_space()
    # To Optuna a name has one range, so a key with several keeps the optimizer before its name.
    keys = {slot.name: slot.key for branch in space.branches for slot in branch.slots}
    ranges = Counter(keys.values())
    distributions = {name: _distribution(domain) for name, domain in space.domains.items()}

    def frozen(trial: api.Trial) -> FrozenTrial:
        slots = {s.key if ranges[s.key] == 1 else s.name: s for s in space.slots(trial.params)}
        state = _STATES.get(
            trial.state, TrialState.RUNNING if trial.started_at else TrialState.WAITING
        )
        result = optuna.trial.create_trial(
            state=state,
            value=trial.value if state.is_finished() else None,
            params={name: trial.params[slot.key] for name, slot in slots.items()},
            distributions={name: distributions[slot.name] for name, slot in slots.items()},
            intermediate_values=curves.get(trial.number),
            user_attrs=trial.model_dump(include={"reason", "parameter_count"}, exclude_none=True),
        )
        # With their zone, or Optuna would take them for the server's local time.
        result.datetime_start = trial.started_at or trial.ended_at
        result.datetime_complete = trial.ended_at
        return result

    with TemporaryDirectory() as folder:
        path = Path(folder, "study.db")
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
            options = {"creator": lambda: connection, "poolclass": StaticPool}
            storage = optuna.storages.RDBStorage(f"sqlite:///{path}", engine_kwargs=options)
            copy = optuna.create_study(storage=storage, study_name=name, direction=study.direction)
            copy.set_user_attr("objective", study.objective)
            copy.add_trials(map(frozen, trials))
            storage.remove_session()
        return path.read_bytes()


def _distribution(domain: Domain) -> BaseDistribution:
    if isinstance(domain, Choices):
        return CategoricalDistribution(domain.values)
    if isinstance(domain.low, int) and isinstance(domain.step, int):
        return IntDistribution(domain.low, int(domain.high), log=domain.scale == "log")
    return FloatDistribution(domain.low, domain.high, log=domain.scale == "log")
