"""A slot process, as its worker sees it."""

import asyncio
import logging
import signal
import sys
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import gatetune
from gatetune.errors import GatetuneError
from gatetune.spec.wire import LeaseKey, Report
from gatetune.workers.machine import Placement, slot_environment
from gatetune.workers.messages import (
    NOTICES,
    Drop,
    Job,
    News,
    Order,
    Pulse,
    Ready,
    Started,
    Unusable,
    as_line,
)

log = logging.getLogger(__name__)

# -P keeps the working folder off the module path. The slot still finds this very gatetune, also
# where it is run from a checkout and not installed.
_ROOT = str(Path(gatetune.__file__).parents[1])
_BOOTSTRAP = f"import sys; sys.path.append({_ROOT!r}); import gatetune.workers.slot as s; s.main()"
SLOT_PROGRAM = (sys.executable, "-P", "-c", _BOOTSTRAP)

# A process that takes this long to give up a job is hung.
DROP_SECONDS = 10.0
_LONGEST_LINE = 2**28


class DeviceUnusableError(GatetuneError):
    """A slot process ended before it was ready."""


class SlotProcess:
    """Every job that it is given ends with an outcome, even if the process dies."""

    ready: Ready

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._stdin, self._stdout = process, process.stdin, process.stdout
        self._jobs: dict[LeaseKey, asyncio.Queue[News]] = {}
        self._started: set[LeaseKey] = set()
        self._still_seconds: Counter[LeaseKey] = Counter()
        self._last_words: str | None = None
        self.cause_of_death: str | None = None

    @classmethod
    @asynccontextmanager
    async def started(
        cls, placement: Placement, program: Sequence[str]
    ) -> AsyncIterator["SlotProcess"]:
        """A process that is ready for jobs, and that is gone when the block is left."""
        # The child inherits this thread's mask. So a Ctrl-C, or a SIGTERM to the whole group,
        # reaches the supervisor alone, which hands the trials back before it ends the slots.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
        process = await asyncio.create_subprocess_exec(
            *program,
            placement.device,
            str(placement.slots),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=slot_environment(),
            limit=_LONGEST_LINE,
        )
        slot, relaying = cls(process), asyncio.create_task(_relay_log(process, placement.device))
        try:
            await slot.listen(until_ready=True)
            if slot.cause_of_death:
                raise DeviceUnusableError(
                    f"{placement.device} cannot be used: {slot.cause_of_death}"
                )
            yield slot
        finally:
            slot._kill()
            slot._stdin.close()
            await asyncio.gather(process.wait(), relaying)

    def start(self, job: Job) -> asyncio.Queue[News]:
        news = self._jobs[job.lease.key] = asyncio.Queue[News]()
        self.send(job)
        if self.cause_of_death:
            self._end_jobs()
        return news

    def drop(self, key: LeaseKey) -> None:
        if key in self._jobs:
            self.send(Drop(run=key.run, attempt=key.attempt))
            asyncio.get_running_loop().call_later(DROP_SECONDS, self._kill_if_holding, key)

    def send(self, order: Order) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(as_line(order))

    async def listen(self, *, until_ready: bool = False) -> None:
        """Pass on what the process says, until it has died."""
        while (line := await self._stdout.readline()).endswith(b"\n"):
            match NOTICES.validate_json(line):
                case Ready() as self_description if until_ready:
                    self.ready = self_description
                    return
                case Unusable(reason=reason):
                    self._last_words = reason
                case Started(key=key):
                    self._started.add(key)
                case Pulse(stuck=stuck):
                    for key in self._still_seconds.keys() - stuck:
                        del self._still_seconds[key]
                case News() as news if news.report.key in self._jobs:
                    self._pass_on(news)
        status = await self._process.wait()
        ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        self.cause_of_death = self._last_words or f"the slot's process {ending}"
        self._end_jobs()

    async def watch(self, stall_seconds: int) -> None:
        """Kill the process once one of its jobs has stood still for so long."""
        # Seconds are counted, not read off a clock, so a suspended machine is not taken for hung.
        while max(self._still_seconds.values(), default=0) <= stall_seconds:
            await asyncio.sleep(1)
            self._still_seconds.update(self._jobs.keys())
        self._put_down(f"a trial made no progress for {stall_seconds} s")

    def _pass_on(self, news: News) -> None:
        key = news.report.key
        self._jobs[key].put_nowait(news)
        if news.report.outcome:
            del self._jobs[key]
            self._started.discard(key)
            del self._still_seconds[key]

    def _end_jobs(self) -> None:
        for key in list(self._jobs):
            report = Report(run=key.run, attempt=key.attempt, outcome="returned")
            if key in self._started:
                report.outcome, report.reason = "crashed", self.cause_of_death
            self._pass_on(News(report=report))

    def _kill_if_holding(self, key: LeaseKey) -> None:
        if key in self._jobs:
            self._put_down("the slot's process hung")

    def _put_down(self, cause: str) -> None:
        """The jobs end at once, since a process that hangs in a driver can outlast its killing."""
        self.cause_of_death = self._last_words = cause
        self._kill()
        self._end_jobs()

    def _kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()


async def _relay_log(process: asyncio.subprocess.Process, device: str) -> None:
    """Whatever a slot prints takes the form, and goes the way, of its worker's log."""
    assert process.stderr
    async for line in process.stderr:
        log.warning("%s: %s", device, line.decode(errors="replace").rstrip())
