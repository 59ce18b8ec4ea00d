"""The workers as users see them, and the blobs that workers may read and write."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import BinaryIO

from sqlalchemy import func, select

from gatetune.service.blobs import CHUNK_BYTES
from gatetune.service.paging import Paging
from gatetune.service.problems import ConflictError, NotFoundError
from gatetune.service.scheduling.clock import Timing
from gatetune.service.store import Store
from gatetune.service.tables import Run, Worker
from gatetune.spec import api
from gatetune.spec.wire import WorkerInfo

_PREPARED = re.compile(r"prepared/[0-9a-f]{32}")
_OF_A_LEASE = re.compile(
    r"studies/(?P<study>[0-9a-f]{12})/(?P<run>[0-9]{1,9})-(?P<attempt>[0-9]{1,9})-[0-9]{1,10}"
    r"\.(weights|checkpoint)"
)


def page(store: Store, timing: Timing, paging: Paging) -> api.Page[api.Worker]:
    with store.read() as tx:
        counts = select(Run.worker_id, func.count()).where(Run.worker_id > "")
        leases = dict(tx.execute(counts.group_by(Run.worker_id)).all())

        def document(row: Worker) -> api.Worker:
            info = WorkerInfo.model_validate(row, from_attributes=True)
            return api.Worker(
                **dict(info),
                leases=leases.get(row.id, 0),
                epochs_per_minute=row.epochs_per_minute,
                seen_at=row.seen_at,
            )

        alive = Worker.seen_at >= tx.now - timedelta(seconds=timing.lease)
        return paging.page(tx, select(Worker).where(Worker.present, alive), Worker.id, document)


def check_upload(store: Store, name: str) -> None:
    """Only the present holder of a run may store its files."""
    if not (match := _OF_A_LEASE.fullmatch(name)):
        raise NotFoundError("blob", name)
    holder = select(Run.worker_id).filter_by(
        study_id=match["study"], id=int(match["run"]), attempt=int(match["attempt"])
    )
    with store.read() as tx:
        if tx.scalar(holder) is None:
            raise ConflictError("This lease is over.")


def download(store: Store, name: str) -> Iterator[bytes]:
    """The blob is opened at once, so that it can be read to its end even if it is deleted."""
    if not (_PREPARED.fullmatch(name) or _OF_A_LEASE.fullmatch(name)):
        raise NotFoundError("blob", name)
    try:
        return _chunks(store.blobs.open(name))
    except FileNotFoundError:
        raise NotFoundError("blob", name) from None


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
