"""The arguments and options that several commands share."""

from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from gatetune.errors import GatetuneError, InputError

_COMPLETIONS = 50
_DATA_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".conllu", ".ts", ".npz", ".gz")


def complete_study(context: Context, incomplete: str) -> list[tuple[str, str]]:
    """For the shell: the ids of the latest studies, with their names."""
    from gatetune.cli.connecting import connected
    from gatetune.console import printable

    with suppress(GatetuneError), connected(context.params.get("server"), 0) as client:
        return [
            (study.id, printable(f"{study.name or study.task}, {study.state}"))
            for study in islice(client.studies(), _COMPLETIONS)
            if study.id.startswith(incomplete)
        ]
    return []


def refuse_before_subcommand(context: Context) -> None:
    """A group's own options would be ignored there, and `--server` must never be."""
    if any(context.params.values()):
        raise InputError(f"put the options after `{context.invoked_subcommand}`")


def _not_data(context: Context, study: Path) -> Path:
    if not context.resilient_parsing and study.suffix.lower() in _DATA_SUFFIXES:
        raise InputError(f"{study} is data, not a study. `gatetune init` writes a study for it.")
    return study


_STUDY_ID = Argument(
    metavar="STUDY", help="An id from `gatetune studies`.", autocompletion=complete_study
)

StudyFile = Annotated[
    Path, Argument(metavar="STUDY", help="A study's YAML or JSON file.", callback=_not_data)
]
StudyId = Annotated[str, _STUDY_ID]
OptionalStudyId = Annotated[str | None, _STUDY_ID]

Json = Annotated[
    bool, Option("--json", help="Print the API's document, and nothing else, on standard output.")
]
ServerUrl = Annotated[
    str | None,
    Option(
        "--server",
        metavar="URL",
        help="The server. Default: GATETUNE_SERVER, else the one on this machine.",
    ),
]
Device = Annotated[
    str,
    Option(metavar="D", help="auto (every GPU, else the cores), cpu, cuda or cuda:N."),
]
Slots = Annotated[
    int | None,
    Option(min=1, max=4096, metavar="N", help="Trials at once. Default: the whole machine."),
]
Output = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        dir_okay=False,
        help="Save the model here: as ONNX if the name ends in .onnx, else as a bundle.",
    ),
]
Version = Annotated[bool, Option("--version", help="Print the version.")]
