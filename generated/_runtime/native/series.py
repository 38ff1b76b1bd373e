# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Take one tile after another through all its jobs, with some arrays in the scratch memory."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..simd.control import Variable, count_to, loop_while, stack_words
from ..simd.values import Value, lift
from .launcher import Job, run_task
from .words import copy_words, read_word, read_words, write_word


class Frame(NamedTuple):
    """The words of a task, which takes the tiles from `start` to `stop`, counted in C order."""

    slots: Any
    local_count: Any
    locals: Any  # a table of `Local`
    cut_count: Any
    cuts: Any  # a table of `Cut`, from the innermost on
    blocks: Any  # a table of `Block`, in C order
    longest: Any  # of the blocks
    start: Any
    stop: Any


class Local(NamedTuple):
    slot: Any
    offset: Any  # in the scratch memory


class Cut(NamedTuple):
    """So many tiles along one digit, in so many blocks. `ends` is a table of where each ends."""

    tiles: Any
    blocks: Any
    ends: Any


class Block(NamedTuple):
    """`rows` has the words of the jobs at position zero, then their gain along each digit."""

    length: Any
    rows: Any


def _locate(f: Frame, tile: Value, position: Value) -> Block:
    """Write down a tile's position along each digit, and give its block."""
    rest, block, stride = Variable(tile), Variable(lift(0)), Variable(lift(1))
    with count_to(f.cut_count) as number:
        cut = read_words(Cut, f.cuts, number)
        at = rest.get() - rest.get() / cut.tiles * cut.tiles
        write_word(position, f.cut_count - 1 - number, at)
        with count_to(cut.blocks) as end:
            block.set(block.get() + stride.get() * (at >= read_word(cut.ends, end)))
        rest.set(rest.get() / cut.tiles)
        stride.set(stride.get() * cut.blocks)
    return read_words(Block, f.blocks, block.get())


def emit_task(frame: Value, addresses: Value, scratch: Value) -> None:
    f = read_words(Frame, frame)
    table, position, words = map(stack_words, (f.slots, f.cut_count, f.longest))
    copy_words(table, addresses, f.slots)
    with count_to(f.local_count) as number:
        local = read_words(Local, f.locals, number)
        write_word(table, local.slot, scratch + local.offset)
    with count_to(f.stop - f.start) as done:
        block = _locate(f, f.start + done, position)
        copy_words(words, block.rows, block.length)
        with count_to(f.cut_count) as digit, count_to(block.length) as word:
            gain = read_word(block.rows, (digit + 1) * block.length + word)
            write_word(words, word, read_word(words, word) + gain * read_word(position, digit))
        cursor = Variable(words)
        with loop_while(lambda: cursor.get() < words + 8 * block.length):
            job = cursor.get()
            tasks = read_word(job, Job.TASKS)
            cursor.set(job + (tasks * read_word(job, Job.FRAME_WORDS) + Job.FRAMES) * 8)
            with count_to(tasks) as task:
                run_task(job, table, task, scratch)
