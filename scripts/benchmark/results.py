"""Measurements, and the file that gathers them over several runs."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

FORWARD, BOTH = "forward", "with backward"
PEERS = {
    "torch": "PyTorch",
    "compile": "torch.compile",
    "jax": "jax.jit",
    "numpy": "NumPy or SciPy",
    "numba": "Numba by hand",
    "halide": "Halide",
    "keops": "KeOps",
}
PEER_SECTIONS = ("gallery", "library", "awkward", "float64", "small", "large")


@dataclass(frozen=True)
class Row:
    section: str
    name: str
    mode: str
    threads: int
    values: dict[str, float]  # seconds, unless the section says otherwise
    shape: str = ""
    blas: bool = False

    @property
    def key(self) -> tuple[str, str, str, int]:
        return self.section, self.name, self.mode, self.threads

    @property
    def operator(self) -> str:
        return self.name.partition(",")[0]

    @property
    def label(self) -> str:
        threads = "1 thread" if self.threads == 1 else f"{self.threads} threads"
        return f"{self.name}, {self.mode}, {threads}"

    @property
    def rival(self) -> str:
        """The fastest side besides opgen."""
        others = (side for side in self.values if side != "opgen" and not side.endswith("bytes"))
        return min(others, key=self.values.__getitem__)

    @property
    def speedup(self) -> float:
        return self.values[self.rival] / self.values["opgen"]


class Results:
    """A new row replaces the old one as a whole, so that its times always come from one run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        stored: dict[str, Any] = json.loads(path.read_text("utf-8")) if path.exists() else {}
        self.machine: str = stored.get("machine", "")
        self.rows = {row.key: row for row in (Row(**each) for each in stored.get("rows", []))}

    def save(self, row: Row, machine: str) -> None:
        self.rows[row.key], self.machine = row, machine
        rows = [asdict(each) for each in self.rows.values()]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps({"machine": machine, "rows": rows}), "utf-8")
        draft.replace(self.path)

    def section(self, name: str) -> list[Row]:
        return [row for row in self.rows.values() if row.section == name]


def duration(seconds: float) -> str:
    for unit, size in [("s", 1), ("ms", 1e-3)]:
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"
