"""What a run was asked to measure."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .case import Case

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Options:
    sections: list[str]
    operators: list[str] | None
    peers: list[str]
    modes: list[str]
    threads: int
    rounds: int
    results: Path

    def chosen(self, cases: Iterable[Case]) -> list[Case]:
        return [case for case in cases if self.wants(case.operator)]

    def wants(self, operator: str) -> bool:
        return self.operators is None or operator in self.operators
