"""gatetune from its wheel alone: read-only, and run in a folder of the user's own modules."""

import os
import re
import shutil
import signal
import subprocess
import sys
import venv
import zipfile
from importlib.metadata import Distribution, distribution
from pathlib import Path

import httpx2
import pytest
from packaging.requirements import Requirement

from tests.end_to_end import machine as machines
from tests.end_to_end.machine import Machine
from tests.servers.programs import PATIENCE, until

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index"]


def files_of(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def lend_requirements(package, extras, folder, lent):
    """Link into a folder what pip would install for a package, so that nothing else is found."""
    for needed in map(Requirement, package.requires or ()):
        applies = not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in extras)
        if not applies or (key := (needed.name, *sorted(needed.extras))) in lent:
            continue
        lent.add(key)
        lender = distribution(needed.name)
        assert needed.specifier.contains(lender.version, prereleases=True), needed
        for name in {file.parts[0] for file in lender.files} - {"..", "__pycache__"}:
            if not (folder / name).exists():
                (folder / name).symlink_to(lender.locate_file(name))
        lend_requirements(lender, ["", *needed.extras], folder, lent)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, since what an earlier build has left in the checkout would fill gaps in the wheel."""
    folder = tmp_path_factory.mktemp("source")
    unwanted = shutil.ignore_patterns("__pycache__", ".*")
    shutil.copytree(ROOT / "gatetune", folder / "gatetune", ignore=unwanted)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source):
    build = ["wheel", *OFFLINE, "--no-build-isolation", "--wheel-dir", source / "dist", source]
    subprocess.run([*PIP, *build], check=True)
    [path] = (source / "dist").iterdir()
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """A new environment, which borrows the wheel's declared dependencies from this one."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    subprocess.run([*PIP, "--python", python, "install", *OFFLINE, wheel], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    [metadata] = packages.glob("gatetune-*.dist-info")
    borrowed = tmp_path_factory.mktemp("borrowed")
    lend_requirements(Distribution.at(metadata), [""], borrowed, set())
    (packages / "borrowed.pth").write_text(str(borrowed))
    subprocess.run(["chmod", "-R", "a-w", packages], check=True)
    before = files_of(packages)
    yield folder
    subprocess.run(["chmod", "-R", "u+w", packages], check=True)
    assert files_of(packages) == before


@pytest.fixture(scope="module")
def machine(installed, tmp_path_factory):
    root = tmp_path_factory.mktemp("user")
    # Root writes anywhere, until it gives that right up.
    unprivileged = "setpriv --bounding-set=-dac_override" if os.geteuid() == 0 else ""
    command = root / "gatetune"
    command.write_text(f'#!/bin/sh\nexec {unprivileged} "{installed}/bin/gatetune" "$@"\n')
    command.chmod(0o755)
    with Machine(root) as machine, pytest.MonkeyPatch.context() as patch:
        patch.setattr(machines, "GATETUNE", str(command))
        for name in ("PYTHONPATH", "NUMBA_CACHE_DIR"):
            machine.environment.pop(name, None)
        machine.environment["XDG_CACHE_HOME"] = str(root / "cache")
        for module in ("models", "optim", "data", "config", "client"):
            (machine.folder / f"{module}.py").write_text("raise SystemExit('a user module ran')")
        yield machine


def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(source, wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {f"gatetune/{name}" for name in files_of(source / "gatetune")}


def test_the_demo_trains_and_links_to_its_dashboard(machine):
    demo = machine.start("demo", "--slots", 1, "--device", "cpu")
    until(lambda: demo.poll() is not None or "Dashboard: " in demo.log.read_text())
    link = re.search(r"Dashboard: (\S+)/#(\S+)", demo.log.read_text())
    assert link, demo.log.read_text()
    given = httpx2.QueryParams(link[2])
    with httpx2.Client(base_url=link[1], trust_env=False, timeout=PATIENCE) as browser:
        session = browser.post("/v1/session", json={"token": given["sign-in"]}).json()
        browser.headers["X-Session-Key"] = session["key"]
        until(lambda: browser.get(f"/v1/studies/{given['study']}").json()["best"])
    demo.send_signal(signal.SIGINT)
    assert "For its best model so far" in machine.finish(demo, status=130)[1]
    assert list(Path(machine.environment["XDG_CACHE_HOME"]).rglob("*.nbc")), "no kernel is kept"


def test_serve_migrates_and_shows_its_pages_and_a_worker_trains(machine, tmp_path):
    machine.environment["GATETUNE_DATABASE_URL"] = f"sqlite:///{tmp_path / 'new.db'}"
    server = machine.serve("--slots", 0)
    worker = machine.start("worker", "--slots", 1, "--device", "cpu")
    with httpx2.Client(base_url=server.url, trust_env=False, timeout=PATIENCE) as browser:
        for page in map(browser.get, ("/", "/docs")):
            files = re.findall(r'(?:src|href)="([^"#]+\.(?:js|css))"', page.text)
            assert files and all(browser.get(page.url.join(name)).is_success for name in files)
    study = machine.json("submit", machine.study_file(), "--wait")
    assert machine.json("predict", study["id"], "w1 fine")["predictions"][0]["label"]
    for process in (worker, server):
        process.terminate()
        machine.finish(process)
