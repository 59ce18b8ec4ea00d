import io
import re

import pytest
from rich.console import Console

from gatetune.client import progress
from tests.home import EXTERNAL


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen = io.StringIO()
    monkeypatch.setattr(progress, "err", Console(file=screen, force_terminal=True, width=100))
    return screen


def test_the_client_is_silent_unless_asked(client, definition, capsys):
    client.wait(client.cancel(client.submit(definition).id).id)
    assert capsys.readouterr() == ("", "")


def test_a_pipe_gets_a_plain_line_for_each_stage(client, definition, capsys):
    study = client.submit(definition, progress=True)
    with pytest.raises(TimeoutError):
        client.wait(study.id, 0.05, progress=True)
    output, errors = capsys.readouterr()
    uploading, *rest = errors.splitlines()
    assert re.fullmatch(r"Uploading reviews\.csv: (\S+ kB) of \1", uploading)
    assert (output, rest) == ("", ["Reading the data", "Waiting for a free worker"])


def test_a_terminal_gets_a_bar_that_follows_the_upload(client, tmp_path, terminal, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_FRAMES", 0)
    path = tmp_path / "[red]\x1b[2J.txt"
    path.write_bytes(b"words " * 50_000)
    assert client.upload(path, progress=True).size == 300_000
    drawn = terminal.getvalue()
    sent = re.findall(r"Uploading \[red\]\\x1b\[2J\.txt: (\S+) kB of 300.0 kB", drawn)
    assert float(sent[0]) < float(sent[-1]) == 300
    assert "━" in drawn


def test_a_running_study_shows_its_trials_and_best_score(client, capsys):
    study = client.submit(EXTERNAL | {"objective": "error"})
    client.ask(study.id).tell(0.25)
    with pytest.raises(TimeoutError):
        client.wait(study.id, 0, progress=True)
    assert re.fullmatch(r"Trial 1 of 3, \d+ s, .*best error 0.2500\n", capsys.readouterr().err)
