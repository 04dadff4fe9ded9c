"""Runs jobs in child processes, so that a crash, a hang or a GPU fault costs only one job."""

import multiprocessing
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

Result = dict[str, Any]
Job = Callable[[], Result]

# Children inherit the imports. The parent must never use CUDA itself.
_CONTEXT = multiprocessing.get_context("fork")
# A child must not inherit the far end of another's pipe, or that one's death goes unseen.
_STARTING = threading.Lock()
# These come before a launch, so they leave the CUDA context usable.
_HARMLESS = (ImportError, AttributeError, ValueError)


def _serve(pipe: Connection, niceness: int) -> None:
    os.nice(niceness)
    while True:
        job = pipe.recv()
        try:
            pipe.send((job(), True))
        except Exception as error:
            failure = {"failure": f"{type(error).__name__}: {error}"}
            pipe.send((failure, isinstance(error, _HARMLESS)))


class Worker:
    """One process, which is replaced when a job has ruined it."""

    def __init__(self, niceness: int = 0) -> None:
        self._niceness, self._stopped = niceness, False
        self._running: tuple[multiprocessing.process.BaseProcess, Connection] | None = None

    def call(self, job: Job, seconds: float) -> Result:
        """The job's result, or {"failure": why}."""
        if not self._running:
            with _STARTING:
                if self._stopped:
                    return {"failure": "stopped"}
                ours, theirs = _CONTEXT.Pipe()
                child = _CONTEXT.Process(target=_serve, args=[theirs, self._niceness], daemon=True)
                child.start()
                self._running = child, ours
                theirs.close()
        process, pipe = self._running
        result: Result
        try:
            pipe.send(job)
            result, usable = (
                pipe.recv() if pipe.poll(seconds) else ({"failure": "timed out"}, False)
            )
        except (EOFError, ConnectionError):
            process.join()
            result, usable = {"failure": f"the process ended with status {process.exitcode}"}, False
        if not usable:
            self.close()
        return result

    def stop(self) -> None:
        """Fails the job that another thread waits for, and all later ones."""
        with _STARTING:
            self._stopped = True
            if running := self._running:
                running[0].kill()

    def close(self) -> None:
        if self._running:
            self._running[0].kill()
            self._running[0].join()
        self._running = None


class Pool:
    """Workers that take jobs in order, in the background."""

    def __init__(self, processes: int) -> None:
        self._threads = ThreadPoolExecutor(processes)
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        # They must not hold up the process that measures.
        self._workers = [Worker(niceness=10) for _ in range(processes)]
        for worker in self._workers:
            self._idle.put(worker)

    def submit(self, job: Job, seconds: float) -> Future[Result]:
        return self._threads.submit(self._call, job, seconds)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.stop()
        self._threads.shutdown()

    def _call(self, job: Job, seconds: float) -> Result:
        worker = self._idle.get()
        try:
            return worker.call(job, seconds)
        finally:
            self._idle.put(worker)
