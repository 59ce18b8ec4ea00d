"""Commands run in the test's own process, which spares each of them a start."""

import json

from typer.testing import CliRunner

from gatetune.cli import app


def gatetune(*arguments):
    """Its standard output. A user's mistake raises the error that `main` would print."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def document(*arguments):
    return json.loads(gatetune(*arguments, "--json"))
