"""Decodes pictures in other processes. Threads share one interpreter, and cannot decode as fast as a GPU consumes."""

import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from pathlib import Path

import numpy as np

from picmill.core.workers import processes
from picmill.images.arrays import Picture, Reader, runs

_BATCHES_AHEAD = 6
_PICTURES_A_JOB = 32


def batches_from_processes(pictures: Sequence[Picture], read: Reader, length: int) -> Iterator[np.ndarray]:
    """Each batch is valid until the next is asked for: they pass through slots of a file, as pipes are too slow."""
    pool = processes()
    first = read(pictures[0])
    pending: deque[tuple[np.ndarray, list[Future[None]]]] = deque()

    def oldest() -> np.ndarray:
        for job in pending[0][1]:
            job.result()
        return pending.popleft()[0]

    with tempfile.NamedTemporaryFile(prefix="picmill-") as file:
        slots = np.asarray(np.memmap(file, first.dtype, "w+", shape=(_BATCHES_AHEAD, length, *first.shape)))
        try:
            for number, rows in enumerate(runs(len(pictures), length)):
                if len(pending) == _BATCHES_AHEAD:
                    yield oldest()
                slot, jobs = number % _BATCHES_AHEAD, []
                for part in runs(len(rows), _PICTURES_A_JOB):
                    offset = (slot * length + part.start) * first.nbytes
                    jobs.append(pool.submit(_write, file.name, offset, read, [pictures[rows[at]] for at in part]))
                pending.append((slots[slot, : len(rows)], jobs))
            while pending:
                yield oldest()
        finally:
            wait([job for _, jobs in pending for job in jobs])


def _write(path: str, offset: int, read: Reader, pictures: list[Picture]) -> None:
    with Path(path).open("r+b") as file:
        file.seek(offset)
        for picture in pictures:
            file.write(read(picture).data)
