import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import gatetune
from gatetune.config import SPLITS
from tests.end_to_end.machine import GATETUNE
from tests.servers.programs import PATIENCE

README = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")


def test_the_curl_example_learns_trec_on_the_fused_path(machine, yardstick_splits):
    [script] = [code for code in re.findall(r"```sh\n(.*?)```", README, re.S) if "curl" in code]
    for split in SPLITS:
        shutil.copy(yardstick_splits / f"trec.{split}.csv", machine.folder / f"{split}.csv")
    server = machine.serve("--slots", 1)
    path = f"{Path(GATETUNE).parent}{os.pathsep}{os.environ['PATH']}"
    environment = machine.environment | {"GATETUNE_SERVER": server.url, "PATH": path}

    output = subprocess.check_output(
        ["sh", "-ec", script], cwd=machine.folder, env=environment, timeout=PATIENCE
    )

    study = json.loads(output)
    assert sum(study["progress"]["trials"].values()) == 8
    assert study["result"]["test"] >= 0.86
    with machine.client(server) as client:
        assert [worker.backend for worker in client.workers()] == ["numba"]
    [prediction] = gatetune.load(machine.folder / "model.zip").predict(["Who wrote Hamlet ?"])
    assert prediction["label"] == "HUM"
