"""A device with many slots and a GPU's troubles, on the CPU. A trial's width picks its trouble."""

import itertools
import os
import signal
import sys
import time
from pathlib import Path

from gatetune.errors import DeviceBusyError, DeviceFaultError, GatetuneError
from gatetune.training.cpu import CpuDevice, CpuEngine

RAISES, FAULTS, FAULTS_IN_COMPANY, DIES, BUSY_IN_COMPANY, HANGS, NEVER_ENDS, SLOW = range(11, 19)
SLOW_SECONDS = 4  # for a start, and for an epoch
MEMORY = 100  # in hidden units

_START = (
    f"import sys; sys.path.append({str(Path(__file__).parents[2])!r});"
    "from gatetune.workers import slot; from tests.workers import crowded; slot.main(crowded.{})"
)
PROGRAM = (sys.executable, "-P", "-c", _START.format("CrowdedDevice"))
CPU_ONLY_PROGRAM = (sys.executable, "-P", "-c", _START.format("cpu_only"))
COMPILING_PROGRAM = (sys.executable, "-P", "-c", _START.format("compiling"))


class CrowdedDevice(CpuDevice):
    backend = "crowded"
    note = "it is only pretending"

    def __init__(self, name, slots):
        print("libraries print to standard output", flush=True)
        self.name, self.capacity = name, slots
        self.engines = []
        self.companies = []

    def admits(self, spec, dataset):
        return sum(engine.width for engine in self.engines) + spec.config.hidden_size <= MEMORY

    def engine(self, spec, dataset, state):
        self.engines.append(CrowdedEngine(self, spec, dataset, state))
        self.companies.append(sorted(engine.width for engine in self.engines))
        return self.engines[-1]


class CrowdedEngine(CpuEngine):
    def __init__(self, device, spec, dataset, state):
        super().__init__(spec, dataset, state)
        self.device, self.width = device, spec.config.hidden_size

    def train(self, *arguments):
        for _ in itertools.count() if self.width == NEVER_ENDS else range(20):
            yield False
        for _ in range(10 * SLOW_SECONDS if self.width == SLOW else 0):
            time.sleep(0.1)
            yield True
        in_company = len(self.device.engines) > 1
        if self.width == RAISES:
            raise ArithmeticError("an unlucky width")
        if self.width == FAULTS or (self.width == FAULTS_IN_COMPANY and in_company):
            raise DeviceFaultError("an illegal memory access")
        if self.width == BUSY_IN_COMPANY and in_company:
            raise DeviceBusyError("out of memory")
        if self.width == DIES:
            os.kill(os.getpid(), signal.SIGKILL)
        if self.width == HANGS:
            Path(os.environ["HUNG_MARKER"]).touch()
            time.sleep(600)
        return (yield from super().train(*arguments))

    def close(self):
        self.device.engines.remove(self)


def compiling(name, slots):
    time.sleep(SLOW_SECONDS)
    return CrowdedDevice(name, slots)


def cpu_only(name, slots):
    if name != "cpu":
        raise GatetuneError("this build of torch has no CUDA")
    return CpuDevice()
