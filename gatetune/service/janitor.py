"""The work that no request sets off: taking leases back, and deleting what nothing names."""

import asyncio
import logging
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import delete, select, union

from gatetune.service.database import Transaction, UnavailableError
from gatetune.service.scheduling import calls, recalls, scripts
from gatetune.service.scheduling.clock import Timing
from gatetune.service.store import STAMP, Store, installation, read_stamp, write_stamp
from gatetune.service.tables import Dataset, PreparedData, Run, Study

# A younger blob may be about to get its row. The arrays of a refused study are kept as long.
_GRACE = timedelta(hours=1)
_SWEEP_SECONDS = 600

logger = logging.getLogger(__name__)


async def expire_leases(store: Store, timing: Timing) -> None:
    """Workers could not call while this server or its database was away. So after a start, a
    stall or an outage, each of them gets a whole lease period to do so."""
    awake_since, worked = time.monotonic(), True
    while True:
        before = time.time()  # the monotonic clock stands still while the machine sleeps
        worked = await _try(partial(expire, store, timing, awake_since), quietly=not worked)
        await asyncio.sleep(timing.heartbeat)
        if time.time() - before > timing.lease / 2:
            awake_since = time.monotonic()


def expire(store: Store, timing: Timing, awake_since: float) -> None:
    if time.monotonic() - max(awake_since, store.database.failed_at) >= timing.lease:
        calls.expire_workers(store, timing)
        scripts.expire(store, timing)
    recalls.rebalance(store, timing)  # it always reads, so an outage is seen to its end


async def sweep_regularly(store: Store, timing: Timing) -> None:
    await asyncio.sleep(timing.lease)
    while True:
        await _try(partial(sweep, store))
        await asyncio.sleep(_SWEEP_SECONDS)


def sweep(store: Store, grace: timedelta = _GRACE) -> None:
    """Delete what crashes and lost leases have left behind. All else is deleted as it is let go."""
    stamp = read_stamp(store.blobs)  # first, since another server's sweep writes it last
    with store.write() as tx:
        row = installation(tx)
        if stamp and row.swept_at and stamp > row.swept_at:
            logger.warning(
                "The blobs are newer than the database, which must be a restored copy. Those that "
                "it does not name are kept until the file %s/%s is emptied.",
                store.blobs.location,
                STAMP,
            )
            return
        row.swept_at = now = tx.now
        unused = PreparedData.key.not_in(select(Study.data_key).where(Study.data_key.is_not(None)))
        tx.execute(delete(PreparedData).where(unused, PreparedData.used_at < now - grace))
    old = set(store.blobs.older_than((now - grace).timestamp())) - {STAMP}
    with store.read() as tx:
        named = named_blobs(tx)
    for name in old - named:
        store.blobs.delete(name)
    write_stamp(store.blobs, now)


def named_blobs(tx: Transaction) -> set[str]:
    columns = (Dataset.blob, PreparedData.blob, Run.weights, Run.checkpoint)
    return set(tx.scalars(union(*(select(each).where(each.is_not(None)) for each in columns))))


async def _try(chore: Callable[[], None], *, quietly: bool = False) -> bool:
    try:
        await run_in_threadpool(chore)
    except Exception as error:
        if not quietly:
            trace = None if isinstance(error, UnavailableError) else error
            logger.error("Housekeeping failed, and will be tried again: %s", error, exc_info=trace)
        return False
    return True
