# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Take one tile after another through all its jobs, with some arrays in the scratch memory."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..llvm.control import Variable, count_to, loop_while, stack_words, when
from ..llvm.values import Value, lift, where
from ..llvm.words import copy_words, read_word, read_words, write_word
from .launcher import Job, run_task


class Frame(NamedTuple):
    """The words of a task, which takes the tiles from `start` to `stop`, counted in C order."""

    slots: Any
    move_count: Any
    moves: Any  # a table of `Move`
    cut_count: Any
    cuts: Any  # a table of `Cut`, from the innermost on
    blocks: Any  # a table of `BlockWords`, in C order
    longest: Any  # of the blocks
    task: Any
    start: Any
    stop: Any


class Move(NamedTuple):
    """A task finds an array elsewhere: in its scratch memory, or so many bytes on for each task."""

    slot: Any
    is_in_scratch: Any
    offset: Any
    step: Any


class Cut(NamedTuple):
    """So many tiles along one subaxis, in so many blocks. `ends` is a table of where each ends."""

    tiles: Any
    blocks: Any
    ends: Any


class BlockWords(NamedTuple):
    """`rows` has the words of the jobs at position zero, then their gain along each subaxis."""

    length: Any
    rows: Any


def _locate(f: Frame, tile: Value, position: Value) -> BlockWords:
    """Write down a tile's position along each subaxis, and give its block."""
    rest, block, stride = Variable(tile), Variable(lift(0)), Variable(lift(1))
    with count_to(f.cut_count) as number:
        cut = read_words(Cut, f.cuts, number)
        at = rest.get() % cut.tiles
        write_word(position, f.cut_count - 1 - number, at)
        with count_to(cut.blocks) as end:
            block.set(block.get() + stride.get() * (at >= read_word(cut.ends, end)))
        rest.set(rest.get() / cut.tiles)
        stride.set(stride.get() * cut.blocks)
    return read_words(BlockWords, f.blocks, block.get())


def emit_task(frame: Value, addresses: Value, scratch: Value) -> None:
    f = read_words(Frame, frame)
    table, position, words = map(stack_words, (f.slots, f.cut_count, f.longest))
    copy_words(table, addresses, f.slots)
    with count_to(f.move_count) as number:
        move = read_words(Move, f.moves, number)
        base = where(move.is_in_scratch != 0, scratch, read_word(table, move.slot))
        write_word(table, move.slot, base + move.offset + f.task * move.step)
    last, previous = f.cut_count - 1, Variable(lift(0))
    with count_to(f.stop - f.start) as done:
        block = _locate(f, f.start + done, position)
        # The next tile of a block is one step on along the last subaxis.
        is_next = (block.rows == previous.get()) & (read_word(position, last) > 0)
        previous.set(block.rows)
        with when(~is_next):
            copy_words(words, block.rows, block.length)
        with count_to(where(is_next, 1, f.cut_count)) as back, count_to(block.length) as word:
            gain = read_word(block.rows, (f.cut_count - back) * block.length + word)
            steps = where(is_next, 1, read_word(position, last - back))
            write_word(words, word, read_word(words, word) + gain * steps)
        cursor = Variable(words)
        with loop_while(lambda: cursor.get() < words + 8 * block.length):
            job = cursor.get()
            tasks = read_word(job, Job.TASKS)
            cursor.set(job + (tasks * read_word(job, Job.FRAME_WORDS) + Job.FRAMES) * 8)
            with count_to(tasks) as task:
                run_task(job, table, task, scratch)
