"""Tell from the code that calls `vjp` whether the pullback can be called a second time.

Only a second call needs a checksum of the locked arrays, which adds a tenth to a cheap operator.
Code that is not understood counts as calling again, and an unforeseen call raises. So no gradient
depends on the answer.
"""

from __future__ import annotations

import dis
from types import CodeType, FrameType

from .operator import remember

_UNPACKINGS = (
    ["UNPACK_SEQUENCE", "STORE_FAST", "STORE_FAST"],
    ["UNPACK_SEQUENCE", "STORE_FAST_STORE_FAST"],
)
_answers: dict[tuple[int, int], tuple[bool, CodeType]] = {}  # a code object is slow to hash


def _locals_of(instruction: dis.Instruction) -> tuple[str, ...]:
    """Since Python 3.13, an instruction may take two."""
    if instruction.opcode not in dis.haslocal:
        return ()
    names = instruction.argval
    return names if isinstance(names, tuple) else (names,)


def _start_of(instruction: dis.Instruction) -> tuple[int | None, int | None] | None:
    at = instruction.positions
    return None if at is None or at.col_offset is None else (at.lineno, at.col_offset)


def _is_called_once(code: CodeType, offset: int) -> bool:
    """Whether it is `y, name = ...`, and straight code leads to the name's only use, a call."""
    instructions = list(dis.get_instructions(code))
    rest = [each for each in instructions if each.offset > offset]
    stores = next((rest[1:n] for n in (2, 3) if [x.opname for x in rest[:n]] in _UNPACKINGS), None)
    if stores is None:
        return False
    name = _locals_of(stores[-1])[-1]
    uses = [each for each in instructions if name in _locals_of(each) and each is not stores[-1]]
    if len(uses) != 1 or uses[0] not in rest or len(_locals_of(uses[0])) != 1:
        return False
    place, start = rest.index(uses[0]), _start_of(uses[0])
    is_callee = start is not None and any(
        each.opname.startswith("CALL") and _start_of(each) == start for each in rest[place:]
    )
    return is_callee and not any(each.is_jump_target for each in rest[: place + 1])


def calls_once(caller: FrameType) -> bool:
    code = caller.f_code
    site = id(code), caller.f_lasti
    if (answer := _answers.get(site)) is None:
        remember(_answers, site, answer := (_is_called_once(code, site[1]), code))
    return answer[0]
