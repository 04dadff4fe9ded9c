"""Measures rows beside their rivals, each as soon as it is ready."""

from collections.abc import Callable, Collection
from concurrent.futures import Future
from functools import partial

import report
from log import Log
from peers import Rival, rivals
from row import Row
from session import Session, Task, interleave
from workers import Result


class Table:
    def __init__(
        self,
        session: Session,
        log: Log,
        roles: Collection[str],
        schedule: str | None = None,
        show: Callable[[Result], bool] = lambda record: True,
    ) -> None:
        """`roles` are those of the rivals to time. `show` picks the records to print."""
        self._session, self._log, self._roles = session, log, roles
        self._schedule, self._show = schedule, show
        self._timed: dict[str, Future[Result]] = {}
        self._tuned: dict[tuple[str, str], Future[Result]] = {}

    def measure(self, rows: list[Row], tuned_on: Callable[[Row], Row] = lambda row: row) -> None:
        """An autotuned rival chooses its configurations for a row on `tuned_on(row)`."""
        self._timed = {row.name: Future() for row in rows}
        tuning = self._start_tuning(rows, tuned_on) if self._session.card else []
        # The slowest to compile come last among the rows.
        self._session.start([(row, self._schedule) for row in rows[::-1]])
        print(report.HEADER, flush=True)
        # Tuning comes first, since it has work for the other cores.
        interleave([*tuning, *map(self._row, rows)])

    def _rivals(self, row: Row) -> list[Rival]:
        return [each for each in rivals(row) if each.role in self._roles]

    def _start_tuning(self, rows: list[Row], tuned_on: Callable[[Row], Row]) -> list[Task]:
        groups: dict[tuple[str, str], tuple[Rival, Row, list[Row]]] = {}
        for row in rows:
            for rival in self._rivals(row):
                if rival.autotuned:
                    sample = tuned_on(row)
                    groups.setdefault((rival.name, sample.name), (rival, sample, []))[2].append(row)
        tasks = []
        for rival, sample, members in groups.values():
            tuned: Future[Result] = Future()
            self._tuned |= {(row.name, rival.name): tuned for row in members}
            tasks.append(self._session.tune(rival, sample, members, tuned.set_result))
        return tasks

    def _row(self, row: Row) -> Task:
        session = self._session
        yield session.needs(row, self._schedule)
        ours = session.ours(row, self._schedule)
        self._timed[row.name].set_result(ours)
        others: list[Result] = []
        record = {"row": row.name, **row.limits(), "ours": ours, "others": others}
        self._log.put(row.name, record)
        for rival in self._rivals(row):
            if tuned := self._tuned.get((row.name, rival.name)):
                yield [tuned]
            others.append(
                session.rival(row, rival, tuned.result().get("choices", {}) if tuned else {})
            )
            self._log.put(row.name, record)
        if "us" in ours and row.host_target:
            yield [*self._tuned.values(), *session.all_jobs()]  # Busy cores would slow the host.
            ours |= session.measure(partial(session.bench.host_time, row))
            self._log.put(row.name, record)
        if row.baseline and row.baseline[0] in self._timed:
            yield [self._timed[row.baseline[0]]]
        if self._show(record):
            print(report.line(record, self._log.records), flush=True)
