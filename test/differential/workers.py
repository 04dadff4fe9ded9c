"""Runs calls in processes of their own, so that a crash or a hang is an outcome too."""

import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Iterable, Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TypeVar

from cases import Call
from compare import Outcome, compare

TIMEOUT_SECONDS = 120
MEMORY_BYTES = 8 << 30
# A process keeps every kernel that it has compiled.
CALLS_PER_PROCESS = 50

Key = TypeVar("Key")


def _serve(pipe: Connection, device: str, folder: str) -> None:
    os.environ["SSM_CACHE_DIR"] = folder
    if device != "gpu":  # The driver reserves far more address space than it uses.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    while True:
        pipe.send(compare(pipe.recv(), Path(folder, "random.mlir"), device))


class _Worker:
    def __init__(self, device: str) -> None:
        # A fork saves each worker the import of PyTorch.
        context = multiprocessing.get_context("fork")
        self._folder = tempfile.TemporaryDirectory()
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, device, self._folder.name), daemon=True
        )
        with theirs:
            self._process.start()
        self.calls = 0
        self.deadline = 0.0

    def start(self, call: Call) -> None:
        self.pipe.send(call)
        self.calls += 1
        self.deadline = time.monotonic() + TIMEOUT_SECONDS

    def poll(self) -> Outcome | None:
        if not self.pipe.poll():
            is_late = time.monotonic() > self.deadline
            return Outcome("crash", "the run timed out") if is_late else None
        try:
            outcome: Outcome = self.pipe.recv()
        except EOFError:
            self._process.join()
            return Outcome("crash", f"the run ended with status {self._process.exitcode}")
        return outcome

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()
        self._folder.cleanup()


def run_all(
    calls: Iterable[tuple[Key, Call]], device: str, jobs: int
) -> Iterator[tuple[Key, Outcome]]:
    """The outcomes, in the order in which they come."""
    pending = iter(calls)
    busy: dict[_Worker, Key] = {}
    idle: list[_Worker] = []
    try:
        while True:
            while len(busy) < jobs and (task := next(pending, None)):
                worker = idle.pop() if idle else _Worker(device)
                busy[worker] = task[0]
                worker.start(task[1])
            if not busy:
                return
            wait([worker.pipe for worker in busy], timeout=1)
            for worker in list(busy):
                if outcome := worker.poll():
                    key = busy.pop(worker)
                    # A fault on the GPU fails every later call of its process.
                    if outcome.kind in ("crash", "error") or worker.calls == CALLS_PER_PROCESS:
                        worker.close()
                    else:
                        idle.append(worker)
                    yield key, outcome
    finally:
        for worker in [*busy, *idle]:
            worker.close()
