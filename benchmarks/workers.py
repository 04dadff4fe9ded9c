"""Runs jobs in child processes, so that a crash, a hang or a GPU fault costs only one job."""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any

Job = Callable[[], dict[str, Any]]

# Children inherit the imports and the jobs. The parent must never use CUDA itself.
_CONTEXT = multiprocessing.get_context("fork")


def _serve(jobs: Sequence[Job], pipe: Connection) -> None:
    while True:
        index = pipe.recv()
        try:
            pipe.send(jobs[index]())
        except Exception as error:
            pipe.send({"failure": f"{type(error).__name__}: {error}"})


class _Worker:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self.pipe, theirs = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_serve, args=(jobs, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def begin(self, index: int, seconds: float) -> None:
        self.index, self.deadline = index, time.monotonic() + seconds
        self.pipe.send(index)

    def result(self) -> dict[str, Any]:
        if not self.pipe.poll():
            return {"failure": "timed out"}
        try:
            return dict(self.pipe.recv())
        except (EOFError, ConnectionError):
            self._process.join()
            return {"failure": f"the process ended with status {self._process.exitcode}"}

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


def run(jobs: Sequence[Job], processes: int, seconds: float) -> Iterator[dict[str, Any]]:
    """Yields each job's result in order. One that fails gives {"failure": why}."""
    waiting = list(reversed(range(len(jobs))))
    idle: list[_Worker] = []
    busy: list[_Worker] = []
    results: dict[int, dict[str, Any]] = {}
    try:
        for index in range(len(jobs)):
            while index not in results:
                while waiting and len(busy) < processes:
                    busy.append(idle.pop() if idle else _Worker(jobs))
                    busy[-1].begin(waiting.pop(), seconds)
                patience = min(worker.deadline for worker in busy) - time.monotonic()
                ready = wait([worker.pipe for worker in busy], max(patience, 0))
                now = time.monotonic()
                for worker in [each for each in busy if each.pipe in ready or each.deadline <= now]:
                    busy.remove(worker)
                    results[worker.index] = worker.result()
                    if "failure" in results[worker.index]:
                        worker.stop()  # Its CUDA context may be beyond use.
                    else:
                        idle.append(worker)
            yield results.pop(index)
    finally:
        for worker in idle + busy:
            worker.stop()
