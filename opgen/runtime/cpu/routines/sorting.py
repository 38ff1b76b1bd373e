"""A stable merge sort of rows, which keeps only the first few items of each if asked.

An *item* is an integer key that has the order of a term, with the term's position. Both are packed
into one word where each fits 32 bits. A long row is cut into *pieces*: level 0 sorts each into a
workspace, and every later level merges pairs of runs there. The last level writes the results.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ..access.places import width_of
from ..llvm.control import Variable, branch, count_to, loop_while, stack_memory, stretches, when
from ..llvm.values import (
    Operand,
    Value,
    constant,
    intrinsic,
    lane_bits,
    least,
    lift,
    lowest_bit,
    read_memory,
    unanalysed,
    where,
    write_memory,
)
from ..llvm.words import read_word, read_words, write_word
from ..schedule.ordering import BLOCK, scratch_items
from .lines import Line, lines_at


class Frame(NamedTuple):
    """The words of a task, before its table of lines: of terms, of values and of positions.

    It takes the pieces from `start` to `stop`, counted through all rows. Each keeps at most
    `kept` items, and holds `room` in the scratch memory before it drops the others.
    """

    length: Any
    wanted: Any
    descending: Any
    writes_values: Any
    writes_positions: Any
    piece: Any
    kept: Any
    room: Any
    levels: Any
    workspace_slot: Any
    workspace_half: Any  # in bytes; levels write each half in turn
    level: Any
    start: Any
    stop: Any


class _Run(NamedTuple):
    address: Value
    length: Value


class _Items:
    def __init__(self, is_packed: bool) -> None:
        self.words = 1 if is_packed else 2
        self.width = 8 * self.words

    def write(self, address: Value, key: Value, position: Value) -> None:
        if self.words == 1:
            write_memory(address, (key.to("int64") << 32) | position)
        else:
            write_word(address, 0, key.to("int64"))
            write_word(address, 1, position)

    def key(self, address: Value) -> Value:
        return (read_word(address, 0) >> 32).to("int32") if self.words == 1 else _first(address)

    def position(self, address: Value) -> Value:
        return read_word(address, 0) & 2**32 - 1 if self.words == 1 else read_word(address, 1)

    def move(self, target: Value, source: Value) -> None:
        write_memory(target, read_memory(source, "int64", self.words))

    def copy(self, target: Value, run: _Run) -> None:
        with count_to(run.length) as number:
            self.move(target + number * self.width, run.address + number * self.width)

    def part(self, run: _Run, start: Operand, stop: Operand) -> _Run:
        return _Run(run.address + lift(start) * self.width, lift(stop) - start)

    def rank(self, target: Value, block: _Run) -> None:
        """Sort a block: each item goes behind all smaller ones, and the equal ones before it."""
        words = read_memory(block.address, "int64", BLOCK * self.words)
        keys = words.shuffle(range(0, words.lanes, self.words))
        smaller = Variable(lift(0).spread(BLOCK))
        with count_to(block.length) as number:
            is_after = _first(block.address + number * self.width) < keys
            smaller.set(smaller.get() + is_after.to("int64"))
        ranks, equals = stack_memory(8 * BLOCK), stack_memory(BLOCK)
        write_memory(ranks, smaller.get())
        write_memory(equals, constant(0, "int8").spread(BLOCK))
        with count_to(block.length) as number:
            place = read_word(ranks, number)
            if self.words > 1:  # packed items all differ
                earlier = read_memory(equals + place, "int8")
                write_memory(equals + place, earlier + 1)
                place += earlier
            self.move(target + place * self.width, block.address + number * self.width)

    def merge(self, target: Value, left: _Run, right: _Run) -> None:
        """Work from both ends at once, for as many steps as can exhaust neither run."""
        width, whole = self.width, _Run(target, left.length + right.length)
        fronts = [Variable(run.address) for run in (left, right, whole)]
        backs = [Variable(run.address + (run.length - 1) * width) for run in (left, right, whole)]

        def rest(side: int) -> _Run:
            front = fronts[side].get()
            return _Run(front, (backs[side].get() + width - front) / width)

        def take(ends: list[Variable], step: int) -> None:
            a, b, out = (each.get() for each in ends)
            takes_b = _first(b) < _first(a) if step > 0 else _first(b) >= _first(a)
            # LLVM would turn a plain choice into a branch, which no CPU can predict.
            mask = unanalysed(-takes_b.to("int64"))
            self.move(out, a + ((b - a) & mask))
            moves: list[Operand] = [~mask & step, mask & step, step]
            for end, moved in zip(ends, moves, strict=True):
                end.set(end.get() + moved)

        def steps() -> Value:
            return least(rest(0).length, rest(1).length)

        with loop_while(lambda: steps() > 0), count_to(steps()):
            take(fronts, width)
            take(backs, -width)
        for side in range(2):
            self.copy(fronts[2].get(), rest(side))

    def sort(self, held: Variable, spare: Variable, count: Value) -> None:
        """Sort the items at `held`. The two buffers change places with each pass."""

        def swap() -> None:
            before = held.get()
            held.set(spare.get())
            spare.set(before)

        with stretches(count, BLOCK) as (start, length):
            offset = start * self.width
            self.rank(spare.get() + offset, _Run(held.get() + offset, length))
        swap()
        run = Variable(lift(BLOCK))
        with loop_while(lambda: run.get() < count):
            with stretches(count, 2 * run.get()) as (start, length):
                pair = _Run(held.get() + start * self.width, length)
                middle = least(run.get(), length)
                halves = self.part(pair, 0, middle), self.part(pair, middle, length)
                self.merge(spare.get() + start * self.width, *halves)
            swap()
            run.set(2 * run.get())

    def share_of_left(self, left: _Run, right: _Run, count: Value) -> Value:
        """How many of the first `count` items of a merge come from the left run."""
        low = Variable(intrinsic("smax", count - right.length, 0))
        high = Variable(least(count, left.length))
        with loop_while(lambda: low.get() < high.get()):
            middle = (low.get() + high.get()) >> 1
            rival = _first(right.address + (count - middle - 1) * self.width)
            is_among = _first(left.address + middle * self.width) <= rival
            low.set(where(is_among, middle + 1, low.get()))
            high.set(where(is_among, high.get(), middle))
        return low.get()


def _first(item: Value) -> Value:
    """The word by which items are compared."""
    return read_word(item, 0)


def _key_of(term: Value, descending: Value) -> Value:
    """An integer in the terms' order, which is the same for all NaNs and for both zeros."""
    key = term
    if term.is_float:
        bits, largest = term.reinterpret(), 2 ** (8 * width_of(term.dtype) - 1) - 1
        key = where(term != term, largest, where(bits < 0, -(bits & largest), bits))
    return key ^ -descending.to(key.dtype)


def _select(f: Frame, items: _Items, terms: Line, piece: Value, scratch: Value) -> _Run:
    """The first items of a piece. Once some are dropped, most blocks have none that could stay."""
    first = piece * f.piece
    held, spare = Variable(scratch), Variable(scratch + scratch_items(f.room) * items.width)
    total = intrinsic("smax", least(f.length - first, f.piece), 0)
    count, has_bar, bar = Variable(lift(0)), Variable(lift(False)), Variable(lift(0))
    adjoins = terms.step == width_of(terms.dtype)

    def consider(position: Value) -> None:
        key = _key_of(terms.at(position).read(), f.descending)
        items.write(held.get() + count.get() * items.width, key, position)
        count.set(count.get() + (~has_bar.get() | (key < bar.get())))

    with stretches(total, BLOCK) as (start, length):
        with branch(has_bar.get() & adjoins & (length == BLOCK)) as (at_once, one_by_one):
            with at_once:
                keys = _key_of(terms.at(first + start).read(BLOCK), f.descending)
                passing = Variable(lane_bits(keys < bar.get().to(keys.dtype)))
                with loop_while(lambda: passing.get() != 0):
                    consider(first + start + lowest_bit(passing.get()))
                    passing.set(passing.get() & (passing.get() - 1))
            with one_by_one, count_to(length) as number:
                consider(first + start + number)
        with when((count.get() >= f.room) | (start + length == total)):
            items.sort(held, spare, count.get())
            count.set(least(count.get(), f.kept))
            bar.set(items.key(held.get() + (count.get() - 1) * items.width))
            has_bar.set(True)
    return _Run(held.get(), count.get())


def _merge_share(f: Frame, items: _Items, row: Value, piece: Value, target: Value) -> _Run:
    """Write the part of a merge that takes this piece's place. `row` is that of the last level."""
    span = lift(1) << f.level - 1  # the pieces of a run
    first = piece & -2 * span

    def run_at(start: Value) -> _Run:
        terms = intrinsic("smax", least(f.length - start * f.piece, span * f.piece), 0)
        return _Run(row + start * f.kept * items.width, least(terms, f.wanted))

    left, right = run_at(first), run_at(first + span)
    total = least(left.length + right.length, f.wanted)
    start, stop = (least((piece - first + end) * f.kept, total) for end in (0, 1))
    low, high = (items.share_of_left(left, right, each) for each in (start, stop))
    items.merge(target, items.part(left, low, high), items.part(right, start - low, stop - high))
    return _Run(target, stop - start)


def emit_task(
    frame: Value, addresses: Value, scratch: Value, term_type: str, value_type: str, form: str
) -> None:
    f, table = read_words(Frame, frame), frame + 8 * len(Frame._fields)
    items, workspace = _Items(form == "packed"), read_word(addresses, f.workspace_slot)
    written, read = (workspace + ((f.level + turn) & 1) * f.workspace_half for turn in (0, 1))
    with count_to(f.stop - f.start) as done:
        number, place = f.start + done, f.kept * items.width
        row, piece = number >> f.levels, number & (lift(1) << f.levels) - 1
        terms, values, positions = lines_at(table, addresses, row, term_type, value_type, "int64")
        own = written + number * place
        address, count = Variable(own), Variable(lift(0))
        with branch(f.level == 0) as (selecting, merging):
            with selecting:
                run = _select(f, items, terms, piece, scratch)
                address.set(run.address)
                count.set(run.length)
                with when(f.levels > 0):
                    items.copy(own, run)
            with merging:
                count.set(
                    _merge_share(f, items, read + (number - piece) * place, piece, own).length
                )
        with when(f.level == f.levels), count_to(count.get()) as rank:
            position = items.position(address.get() + rank * items.width)
            with when(f.writes_positions != 0):
                positions.at(piece * f.kept + rank).write(position)
            with when(f.writes_values != 0):
                values.at(piece * f.kept + rank).write(terms.at(position).read())
