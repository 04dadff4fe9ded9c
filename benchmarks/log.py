"""A run's records, which are saved as they come, so that an interrupted run leaves what it had."""

import json
from collections.abc import Iterable
from pathlib import Path

from report import VERSION
from workers import Result


class Log:
    def __init__(self, path: Path | None, header: Result, order: Iterable[str]) -> None:
        """`order` has the records' keys, as they are to be listed."""
        self._path, self._header = path, {"version": VERSION, **header}
        self._lines = dict.fromkeys(order, "")
        self.records: dict[str, Result] = {}

    def put(self, key: str, record: Result) -> None:
        self.records[key], self._lines[key] = record, json.dumps(record)
        if self._path:
            rows = ",\n".join(filter(None, self._lines.values()))
            draft = self._path.with_name(f".{self._path.name}.draft")
            draft.write_text(f'{json.dumps(self._header)[:-1]}, "rows": [\n{rows}\n]}}\n')
            draft.replace(self._path)

    def results(self) -> Result:
        rows = [self.records[key] for key in self._lines if key in self.records]
        return self._header | {"rows": rows}

    def all_right(self) -> bool:
        return all(record["ours"].get("right") for record in self.records.values())
