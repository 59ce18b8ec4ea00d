"""Commands that pause, change and end a server's studies."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from gatetune.cli.options import Json, ServerUrl, StudyId
from gatetune.errors import InputError

if TYPE_CHECKING:
    from gatetune.spec.api import Study


def pause(study: StudyId, server: ServerUrl = None, as_json: Json = False) -> None:
    """Free a study's slots and stop its clock."""
    from gatetune.cli.connecting import connected

    with connected(server) as client:
        _confirm(client.pause(study), as_json)


def resume(study: StudyId, server: ServerUrl = None, as_json: Json = False) -> None:
    """Let a paused study go on."""
    from gatetune.cli.connecting import connected

    with connected(server) as client:
        _confirm(client.resume(study), as_json)


def change(
    study: StudyId,
    trials: Annotated[int | None, Option(metavar="N", help="The new total of trials.")] = None,
    seconds: Annotated[str | None, Option(metavar="S", help="The new total of seconds.")] = None,
    priority: Annotated[
        int | None, Option(metavar="P", help="Each step doubles its share.")
    ] = None,
    server: ServerUrl = None,
    as_json: Json = False,
) -> None:
    """Change a study's budget or priority.

    A larger budget reopens a completed study, which then needs `gatetune serve` to train.
    """
    from gatetune.cli.connecting import connected

    given = {"trials": trials, "seconds": seconds}
    budget = {key: value for key, value in given.items() if value is not None}
    if not budget and priority is None:
        raise InputError("give --trials, --seconds or --priority")
    with connected(server) as client:
        _confirm(client.change(study, budget=budget, priority=priority), as_json)


def cancel(study: StudyId, server: ServerUrl = None, as_json: Json = False) -> None:
    """Stop a study. Its trials and its best model so far are kept."""
    from gatetune.cli.connecting import connected

    with connected(server) as client:
        _confirm(client.cancel(study), as_json)


def delete(study: StudyId, server: ServerUrl = None, as_json: Json = False) -> None:
    """Remove a study with its trials and its model."""
    from gatetune.cli.connecting import connected

    with connected(server) as client:
        _confirm(client.delete(study), as_json, "deleted")


def _confirm(study: "Study", as_json: bool, fate: str | None = None) -> None:
    from gatetune.cli.terminal import tell

    tell(study, f"Study {study.id} is {fate or study.state}.", as_json)
