"""Spreads a run over processes. One measures; the others compile, and solve the rows' samples."""

import contextlib
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path

import torch

import autotuning
import checking
from measure import Bench
from peers import Rival
from row import Row
from workers import Job, Pool, Result, Worker

Case = tuple[Row, str | None]
"""A row and its pinned schedule."""
Task = Iterator[Sequence[Future[Result]]]
"""It yields what it has to wait for."""

_RIVAL_SECONDS = 300
_CORES = len(os.sched_getaffinity(0))


class OutOfTimeError(BaseException):
    """It comes from a signal, so nothing may take it for a job's failure."""


def interleave(tasks: Iterable[Task]) -> None:
    """Always advances the first task that is not waiting, so a slow compile delays no other row."""
    waiting: dict[Task, Sequence[Future[Result]]] = dict.fromkeys(tasks, ())
    while waiting:
        ready = (task for task, needs in waiting.items() if all(each.done() for each in needs))
        if (task := next(ready, None)) is None:
            time.sleep(0.01)
        elif (needs := next(task, None)) is None:
            del waiting[task]
        else:
            waiting[task] = needs


class Session:
    def __init__(self, bench: Bench, timeout: float, choices: Path | None = None) -> None:
        torch.set_num_threads(1)
        self.bench, self._timeout = bench, timeout
        self._kept = autotuning.Kept(choices)
        self._device, self._pool = Worker(), Pool(max(_CORES - 1, 1))
        self._jobs: dict[Hashable, Future[Result]] = {}
        self._needs: dict[tuple[str, str | None], list[Future[Result]]] = defaultdict(list)
        self.card: Result = {}
        self.cut_short = False

    @contextlib.contextmanager
    def running(self, seconds: float | None) -> Iterator[None]:
        """Leaves the block after that long. In any case, it ends the processes."""

        def expire(*signal_and_frame: object) -> None:
            raise OutOfTimeError

        signal.signal(signal.SIGALRM, expire)
        signal.setitimer(signal.ITIMER_REAL, seconds or 0)
        try:
            yield
        except OutOfTimeError:
            self.cut_short = True
            print(f"stopped at the limit of {seconds:g} s", flush=True)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            self._pool.close()
            self._device.close()

    def find_card(self) -> None:
        if self.bench.device == "cuda":
            self.card = self._device.call(self.bench.describe_card, _RIVAL_SECONDS)
            if "failure" in self.card:
                sys.exit(f"no usable GPU: {self.card['failure']}")
            print(f"{self.card['card']}, copy {self.card['copy_tb_per_s']:.2f} TB/s, times in µs")

    def background(self, key: Hashable, job: Job, seconds: float = 0) -> Future[Result]:
        """Starts a job, unless one with that key has been started."""
        if key not in self._jobs:
            self._jobs[key] = self._pool.submit(job, seconds or self._timeout)
        return self._jobs[key]

    def all_jobs(self) -> list[Future[Result]]:
        return list(self._jobs.values())

    def measure(self, job: Job) -> Result:
        return self._device.call(job, self._timeout)

    def solved(self, row: Row) -> Future[Result]:
        corner = checking.corner(row)
        return self.background(repr(corner), partial(self.bench.solve, corner))

    def start(self, cases: Sequence[Case]) -> None:
        """Starts all that must be done before ours is measured, with one job for each variant."""

        def variants(row: Row, words: str | None) -> list[tuple[Hashable, bool]]:
            directions = sorted({False, row.backward}) if self.card else []
            return [
                ((row.variant(), words, back, back and row.summed), back) for back in directions
            ]

        users = defaultdict(list)
        for row, words in cases:
            for key, _ in variants(row, words):
                users[key].append(row)
        for row, words in cases:
            for key, backward in variants(row, words):
                job = partial(self.bench.compile, users[key], words, self.card["arch"], backward)
                self._needs[row.name, words].append(self.background(key, job))
            self._needs[row.name, words].append(self.solved(row))
        self.measure(self.bench.prepare)

    def needs(self, row: Row, words: str | None) -> list[Future[Result]]:
        return self._needs[row.name, words]

    def ours(self, row: Row, words: str | None, compare: bool = False) -> Result:
        needs = [future.result() for future in self.needs(row, words)]
        failed = next((each for each in needs if "failure" in each), None)
        return failed or self.measure(
            partial(self.bench.ours, row, needs[-1]["sample"], words, compare)
        )

    def rival(self, row: Row, rival: Rival, choices: autotuning.Choices) -> Result:
        result = self.solved(row).result()
        if "sample" in result:
            job = partial(self.bench.rival, row, result["sample"], rival, choices)
            result = self._device.call(job, _RIVAL_SECONDS)
        return {"role": rival.role, "name": rival.name, **result}

    def warm(self, row: Row, rival: Rival) -> Future[Result]:
        job = partial(self.bench.warm, row, self.solved(row).result()["sample"], rival)
        return self.background((row.name, rival.name), job, _RIVAL_SECONDS)

    def tune(
        self, rival: Rival, sample: Row, rows: list[Row], done: Callable[[Result], None]
    ) -> Task:
        """Has the rival choose its configurations on `sample`, and compiles them for `rows`.

        Whatever fails here is left to the rival's own first call, which is slow but the same.
        """

        def listed(rows: list[Row], choices: autotuning.Choices) -> Future[Result]:
            job = partial(self.bench.list_compiles, rows, rival, choices, self.card)
            return self._pool.submit(job, _RIVAL_SECONDS)

        def compiled(listing: Future[Result]) -> Task:
            yield [listing]
            if failure := listing.result().get("failure"):
                print(f"{rival.name} is not prepared for {sample.name}: {failure[:200]}")
            yield [
                self.background(each, partial(autotuning.run_compile, each, self.card), 120)
                for each in listing.result().get("compiles", [])
            ]

        def task(every_configuration: Future[Result]) -> Task:
            yield from compiled(every_configuration)
            tuned = self._device.call(partial(self.bench.autotune, sample, rival), _RIVAL_SECONDS)
            if "choices" in tuned:
                self._kept.put(sample.name, tuned["choices"])
            if "choices" in tuned and rows != [sample]:
                yield from compiled(listed(rows, tuned["choices"]))
            done(tuned)

        def recall(tuned: Result) -> Task:
            done(tuned)
            yield from ()

        kept = self._kept.get(sample.name)
        return recall(kept) if kept else task(listed([sample], {}))
