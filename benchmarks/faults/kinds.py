"""The faults. Each takes the cluster and its own random numbers, and returns once it is over."""

import signal
import threading
import time
from contextlib import contextmanager, suppress

from tests.servers.programs import PATIENCE, until

_database_turn, _disk_turn = threading.Lock(), threading.Lock()


def kill_a_worker(cluster, chance):
    _end_worker(cluster, chance, signal.SIGKILL)


def terminate_a_worker(cluster, chance):
    """It leaves a checkpoint, for others to go on from or to find damaged."""
    _end_worker(cluster, chance, signal.SIGTERM)


def kill_a_slot(cluster, chance):
    with _any_of(cluster.workers, chance) as worker:
        # A worker gives up a device that has never worked.
        until(lambda: worker.has_said("is ready"), "a worker's start")
        worker.signal(signal.SIGKILL, until(worker.children, "a slot's start"))


def stop_a_worker(cluster, chance):
    with _any_of(cluster.workers, chance) as worker:
        processes = [worker.process, *worker.children()]
        worker.signal(signal.SIGSTOP, processes)
        time.sleep(_a_while(cluster, chance))
        worker.signal(signal.SIGCONT, processes)


def kill_a_server(cluster, chance):
    with _any_of(cluster.servers, chance) as server:
        server.close()
        cluster.await_server(server)


def restart_postgresql(cluster, chance):
    with _database_turn:
        cluster.postgres.stop(crash=chance.random() < 0.5)
        time.sleep(_a_while(cluster, chance) * chance.choice([0, 0, 1]))
        cluster.postgres.start()


def drop_a_request(cluster, chance):
    _mistreat(cluster, lambda request: None)


def drop_an_answer(cluster, chance):
    _mistreat(cluster, lambda request: cluster.proxy.forward(request) and None)


def delay_a_request(cluster, chance):
    """Its sender waits for it, or else gives up and sends others that overtake it."""
    proxy, seconds = cluster.proxy, _a_while(cluster, chance)
    if chance.random() < 0.5:
        _mistreat(cluster, lambda request: time.sleep(seconds) or proxy.forward(request))
    else:
        _mistreat(cluster, lambda request: proxy.forward_later(request, seconds))


def repeat_a_request(cluster, chance):
    """One copy races with it, and one arrives long after it."""

    def thrice(request):
        for seconds in (0, _a_while(cluster, chance)):
            cluster.proxy.forward_later(request, seconds)
        return cluster.proxy.forward(request)

    _mistreat(cluster, thrice)


def fill_the_disk(cluster, chance):
    with _disk_turn:
        for _ in range(10):
            cluster.disk.fill()
            time.sleep(_a_while(cluster, chance) / 10)
        cluster.disk.free()


def damage_a_blob(cluster, chance):
    """Any that the service has made itself, of a study that is under way if there is one."""

    def damage():
        patterns = ["prepared/*", "studies/*/*.weights", "studies/*/*.checkpoint"]
        with suppress(FileNotFoundError, IndexError):  # it was deleted first, or there is none
            paths = cluster.disk.path.glob(f"*/{chance.choice(patterns)}")
            path = chance.choice(sorted(paths, key=lambda each: each.stat().st_mtime)[-4:])
            return chance.choice([_flip_a_bit, _cut_short, _delete])(path, chance) or True

    until(damage, "a blob's arrival")


# With their shares of the run. Those that start a process take most of the machine's time.
KINDS = {
    kill_a_worker: 3,
    terminate_a_worker: 1,
    kill_a_slot: 1,
    stop_a_worker: 3,
    kill_a_server: 2,
    restart_postgresql: 2,
    drop_a_request: 2,
    drop_an_answer: 2,
    delay_a_request: 3,
    repeat_a_request: 3,
    fill_the_disk: 1,
    damage_a_blob: 3,
}


def _a_while(cluster, chance):
    """As often longer than a lease as shorter."""
    return cluster.lease_seconds * chance.uniform(0.2, 1.8)


@contextmanager
def _any_of(programs, chance):
    program = chance.choice(programs)
    with program.turn:
        yield program


def _end_worker(cluster, chance, number):
    with _any_of(cluster.workers, chance) as worker:
        worker.process.send_signal(number)
        worker.process.wait(PATIENCE)
        worker.start()
        until(worker.children, "a slot's start")


def _mistreat(cluster, how):
    assert cluster.proxy.set_trap(how).wait(PATIENCE), "no worker has anything to say"


def _flip_a_bit(path, chance):
    with path.open("r+b") as file:
        place = file.seek(chance.randrange(path.stat().st_size))
        byte = file.read(1)[0]
        file.seek(place)
        file.write(bytes([byte ^ 1 << chance.randrange(8)]))


def _cut_short(path, chance):
    with path.open("r+b") as file:
        file.truncate(1 + chance.randrange(path.stat().st_size) // 2)


def _delete(path, chance):
    path.unlink()
