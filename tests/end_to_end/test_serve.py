import json
import os
import pty
import subprocess

import httpx2

from tests.end_to_end.machine import GATETUNE, log_of


def test_on_a_terminal_serve_shows_a_link_that_signs_in(machine):
    ours, theirs = pty.openpty()
    command = [GATETUNE, "serve", "--port", "0", "--slots", "0"]
    with (
        subprocess.Popen(command, env=machine.environment, stderr=theirs) as server,
        os.fdopen(ours) as terminal,
    ):
        os.close(theirs)
        try:
            link = next(line.split()[-1] for line in terminal if line.startswith("Dashboard: "))
            page, _, secret = link.partition("#sign-in=")
            signed_in = httpx2.post(f"{page}v1/session", json={"token": secret}, trust_env=False)
        finally:
            server.kill()
    assert signed_in.is_success


def test_a_services_log_is_json_to_its_last_line_and_holds_no_credential(machine, tmp_path):
    machine.environment["GATETUNE_BLOBS"] = str(tmp_path / "shared")
    server = machine.serve("--slots", 0)
    with machine.client(server) as client:
        client.upload(machine.reviews)
    assert [path.name for path in (tmp_path / "shared").rglob("datasets/*")] != []
    assert not (machine.home / "blobs").exists()

    refused = machine.start("worker", "--device", "tpu")
    last = json.loads(machine.finish(refused, status=1)[1])
    assert (last["level"], "--device" in last["message"]) == ("error", True)

    server.terminate()
    _, log = machine.finish(server)
    assert any(server.url in message for message in log_of(server))
    assert machine.token not in log and "#sign-in" not in log
