"""What a CPU has, and what is tuned for it. No other module reads features or names a vendor."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache

from llvmlite import binding

LINE = 64  # bytes of a cache line
MOST_LANES = 64
SCRATCH_BYTES = 2**23  # of each thread
TILE_ROWS, DEEPEST_BLOCK = 6, 512  # of a matrix product
# LLVM's levels of x86-64, for an image that is compiled with a name and no features.
_LEVELS = dict.fromkeys(["x86-64-v3", "x86-64-v4"], "+avx,+avx2,+fma,+f16c")


@dataclass(frozen=True)
class Machine:
    """`name` and `features` are LLVM's. A cycle is a rough unit, as the scheduler counts it."""

    architecture: str
    name: str
    features: str

    vector_bytes: int = 16
    registers: int = 16
    has_masks: bool = False  # registers that hold a condition for each lane
    has_fma: bool = False
    has_float16: bool = False  # without it, LLVM calls routines that may be missing

    follows_streams: bool = False  # whether the hardware fetches ahead across pages by itself
    prefetches_blocks: bool = True  # whether a matrix product gains by fetching its next block
    stalls_on_subnormals: bool = False  # whether it takes a hundred times as long to multiply them

    task_cycles: int = 25_000  # the least work that is worth handing to another thread
    variant_cycles: int = 100_000  # the least work that repays another compilation
    near_bytes: int = 2**14  # what a task can keep in the first cache
    core_bytes: int = 2**18  # of a tile that one core keeps in the second cache
    shared_elements: int = 2**20  # of a tile that all cores work on together

    @property
    def is_x86(self) -> bool:
        return self.architecture == "x86_64"

    @property
    def has_masked_moves(self) -> bool:
        """Without them, LLVM tests and moves each lane of a masked access by itself."""
        return self.vector_bytes >= 32

    @property
    def holds_tiles(self) -> bool:
        """Whether its registers are large enough in all for our products and transposes."""
        return self.registers * self.vector_bytes >= 512

    def lanes(self, real: str) -> int:
        """Of one register."""
        return self.vector_bytes // (8 if real == "float64" else 4)

    @property
    def panel_vectors(self) -> int:
        """The width of a matrix product's tile, which fills three quarters of the registers."""
        return self.registers // 8

    @property
    def block_bytes(self) -> int:
        """Of the block of a matrix product's right operand that stays in the second cache."""
        return 2**19 if self.vector_bytes == 64 else 2**18


def describe(architecture: str, name: str, features: str) -> Machine:
    """The machine that LLVM knows by these words."""
    if architecture in ("aarch64", "arm64"):
        return Machine(
            "aarch64",
            name,
            features,
            registers=32,
            has_fma=True,
            has_float16=True,
            follows_streams=True,
        )
    has = set((features or _LEVELS.get(name, "")).split(",")).__contains__
    has_masks = all(map(has, ["+avx512dq", "+avx512vl", "+avx512bw"]))
    is_zen = name.startswith("znver")
    return Machine(
        architecture,
        name,
        features,
        vector_bytes=64 if has_masks else 32 if has("+avx") else 16,
        registers=32 if has_masks else 16,
        has_masks=has_masks,
        has_fma=has("+fma"),
        has_float16=has("+f16c"),
        follows_streams=is_zen,
        prefetches_blocks=name not in ("znver1", "znver2", "znver3"),
        stalls_on_subnormals=has("+fma") and not is_zen,
    )


@cache
def host() -> Machine:
    """The machine to compile for, by Numba's rules."""
    name = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    features = "" if name == "generic" else binding.get_host_cpu_features().flatten()
    architecture = binding.get_process_triple().partition("-")[0]
    return describe(architecture, name, os.environ.get("NUMBA_CPU_FEATURES", features))
