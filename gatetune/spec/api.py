"""The documents of the public HTTP API."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field

from gatetune.spec.wire import Count, WorkerInfo

StudyState = Literal["queued", "running", "paused", "completed", "cancelled", "failed"]
TrialState = Literal["waiting", "running", "paused", "complete", "pruned", "failed"]
Phase = Literal["search", "confirmation", "test"]
ModelFormat = Literal["bundle", "onnx"]
ExportFormat = Literal["csv", "optuna"]

ENDED: frozenset[StudyState] = frozenset({"completed", "cancelled", "failed"})
TRIAL_STATES: tuple[TrialState, ...] = get_args(TrialState)
MAX_WAIT_SECONDS = 3600
MAX_PAGE_SIZE = 1000
MAX_EARLIER = 100

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next_cursor: str | None = Field(description="Pass as `cursor` for the next page.")


class ProblemDocument(BaseModel):
    """An error, as in RFC 9457."""

    type: str = "about:blank"
    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    detail: str = Field(examples=["data.target: questions.csv has no column 'lable'"])
    field: str | None = Field(None, description="What to change; `detail` starts with it.")


class Dataset(BaseModel):
    """An uploaded file."""

    id: str = Field(description="The SHA-256 of its bytes.")
    name: str = Field(description="Its name at the latest upload, which tells its format.")
    reference: str = Field(description="`ID/NAME`: as the id in a study, but with the name fixed.")
    owner: str = Field(description="The name of the token that first uploaded it.")
    size: int
    created_at: datetime


class Trial(BaseModel):
    number: int
    state: TrialState
    params: dict[str, Any] = Field(examples=[{"cell": "gru", "learning_rate": 0.004}])
    value: float | None = Field(description="The validation objective at its best epoch.")
    epochs: int
    best_epoch: int | None
    seconds: float = Field(description="The time that its epochs took.")
    parameter_count: int | None = Field(description="The size of its network.")
    reason: str | None = Field(description="Why it ended before its last epoch.")
    started_at: datetime | None
    ended_at: datetime | None


class Point(BaseModel):
    """One epoch of a learning curve. An `external` trial has only `value` and `seconds`."""

    epoch: int
    value: float = Field(description="The objective on the validation split.")
    train_loss: float | None
    validation_loss: float | None
    seconds: float


class TrialWithCurve(Trial):
    curve: list[Point]


class Ask(BaseModel):
    model_config = ConfigDict(extra="forbid")

    lease_seconds: float | None = Field(
        None, gt=0, le=30 * 86400, description="The longest silence. Default: the server's, 20."
    )


class LeasedTrial(BaseModel):
    """A trial for your own code. Send `attempt` and `repeat` back with every call about it."""

    number: int
    params: dict[str, Any]
    seed: int
    attempt: int = Field(description="Grows each time that the trial is handed out.")
    repeat: int = Field(description="0 in the search; from 1 on the fresh seeds of `confirm`.")
    max_epochs: int
    lease_seconds: float = Field(description="Silent for this long, it goes to the next to ask.")


class AboutTrial(BaseModel):
    model_config = ConfigDict(extra="forbid")

    attempt: Count = 1
    repeat: Count = 0
    value: float | None = Field(None, description="One that is not finite fails the trial.")
    earlier: list[float] = Field(
        [],
        max_length=MAX_EARLIER,
        fail_fast=True,
        description="Reports that were held back, the oldest first.",
    )
    epoch: Count | None = Field(
        None,
        ge=1,
        description="That of the last report here, from 1 with no gaps. Default: the next.",
    )


class TrialReport(AboutTrial):
    """The objective after an epoch. With neither `epoch` nor `value`, it only renews the lease."""


class Decision(BaseModel):
    action: Literal["continue", "stop"]
    state: TrialState = Field(description="While this is `running`, the trial awaits its tell.")
    reason: str | None = None
    next_decision: int = Field(description="Reports before this epoch may be held back.")


class Tell(AboutTrial):
    """The end of a trial. Without `value`, it has the best that was reported."""

    state: Literal["complete", "pruned", "failed"] = "complete"
    reason: str | None = None


class Importance(BaseModel):
    importance: dict[str, float] = Field(
        description="By key, the largest first. They sum to 1; empty until two scores differ.",
        examples=[{"learning_rate": 0.7, "hidden_size": 0.2, "cell": 0.1}],
    )


class Baseline(BaseModel):
    """The score of a rule that needs no network."""

    name: str = Field(examples=["majority class"])
    validation: float | None
    test: float | None = Field(description="Null until the study has a result.")


class ClassResult(BaseModel):
    label: str
    precision: float
    recall: float
    support: int


class Finalist(BaseModel):
    trial: int
    values: list[float | None] = Field(description="By fresh seed; null where the run failed.")


class Compared(BaseModel):
    """How one value of `compare` did. Its scores are null if all of its trials failed."""

    value: Any
    trials: int
    trial: int | None = Field(None, description="Its own winner.")
    params: dict[str, Any] | None = None
    confirmed: bool = False
    validation: float | None = Field(None, description="The mean over `seeds`.")
    validation_std: float | None = None
    test_mean: float | None = None
    test_std: float | None = None
    seeds: list[int] = []
    curve: list[Point] = Field([], description="The mean over `seeds`, as far as all of them got.")


class Result(BaseModel):
    """The winner of a study. Scores are in the objective's units; `external` has no test."""

    trial: int
    params: dict[str, Any]
    confirmed: bool = Field(description="Whether it won on fresh seeds.")
    validation: float = Field(description="Its mean over fresh seeds, else its own value.")
    test: float | None = Field(None, description="The score of the weights that are served.")
    test_interval: tuple[float, float] | None = Field(None, description="95%, over the examples.")
    test_mean: float | None = Field(None, description="Over fresh seeds, else equal to `test`.")
    test_std: float | None = Field(None, description="Over fresh seeds; null with fewer than two.")
    baseline: float | None = Field(None, description="The baseline's score on the test split.")
    baseline_name: str | None = None
    beats_baseline: bool | None = None
    test_evaluations: int = Field(description="How many winners the test split has scored.")
    classes: list[ClassResult] = Field([], description="On the test split.")
    finalists: list[Finalist]
    comparison: list[Compared] | None = Field(description="With `compare`, the best first.")
    notes: list[str]


class Progress(BaseModel):
    phase: Phase | None = Field(description="Null once the study has ended.")
    trials: dict[TrialState, int] = Field(description="How many trials are in each state.")
    seconds: float = Field(description="How much of `budget.seconds` is used.")
    seconds_left: float | None = Field(description="An estimate; null while there is none.")
    runs_left: int = Field(description="Training or scoring runs that are waiting or under way.")


class StudyBudget(BaseModel):
    trials: int | None
    seconds: float | None
    max_epochs: int
    patience: int | None


class Study(BaseModel):
    id: str
    name: str | None
    owner: str = Field(description="The name of the token that made it.")
    task: str
    objective: str
    direction: Literal["minimize", "maximize"]
    state: StudyState
    error: str | None = Field(description="Why it failed.")
    budget: StudyBudget
    priority: int
    progress: Progress
    data: dict[str, Any] | None = Field(
        description="How the files were read; null for `external`.",
        examples=[{"examples": {"train": 800, "validation": 100, "test": 100}, "notes": []}],
    )
    baseline: Baseline | None
    best: Trial | None = Field(description="The best trial so far.")
    result: Result | None
    definition: dict[str, Any] = Field(description="As it was submitted.")
    resolved: dict[str, Any] = Field(description="The search, with every default filled in.")
    created_at: datetime
    ended_at: datetime | None
    revision: int = Field(description="The id of the event that tells of this state.")


class Worker(WorkerInfo):
    leases: int = Field(description="How many runs it holds.")
    epochs_per_minute: float = Field(description="Its throughput over about the last minute.")
    seen_at: datetime


class PredictionRequest(BaseModel):
    inputs: list[Any] = Field(
        description="Raw, as in the study's files.", examples=[["Who wrote Hamlet ?"]]
    )


class Predictions(BaseModel):
    predictions: list[dict[str, Any]] = Field(
        examples=[[{"label": "HUM", "probabilities": {"HUM": 0.98, "LOC": 0.02}}]]
    )


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    version: str
