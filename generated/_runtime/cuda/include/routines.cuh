// Copied from opgen. Do not edit.
// The kernels that every operator shares. `routines.py` has their facts, and puts them to use.
#pragma once
#include "opgen.cuh"

namespace opgen {

// With nothing to combine, it copies or fills.
template <class How, class Source, class Target> OPGEN_INLINE void fold(Thread thread) {
    Axis kept(thread), combined(thread);
    Tensor<Source, 2> source(thread, kept, combined);
    Tensor<Target, 1> target(thread, kept);
    Loop rows(thread), terms(thread);
    for (Forwards row(rows); row.next();) {
        Total<How, typename Source::Value> total(terms);
        for (Forwards term(terms); term.next();) total.include(source(row, term));
        target.store(total.result(), row);
    }
}

template <class Source, class Target> OPGEN_INLINE void copy(Thread thread) {
    Axis all(thread);
    Tensor<Source, 1> source(thread, all);
    Tensor<Target, 1> target(thread, all);
    Loop loop(thread);
    for (Packs pack(loop); pack.next();) target.store_pack(source.load_pack(pack, pack), pack, pack);
}

template <class How, class Words, class Target> OPGEN_INLINE void settle(Thread thread) {
    Axis all(thread);
    Scatter<How, Words, 1> words(thread, all);
    Tensor<Target, 1> target(thread, all);
    Loop loop(thread);
    for (Forwards at(loop); at.next();) target.store(words(at), at);
}

// After a bad index, it tells the host and spoils a result, so that nothing looks right meanwhile.
template <class Found, class Record, class Target> OPGEN_INLINE void report(Thread thread) {
    Axis all(thread);
    Tensor<Found, 0> found(thread);
    Tensor<Record, 0> record(thread);
    Tensor<Target, 1> target(thread, all);
    Loop loop(thread);
    i64 code = thread.scalar<i64>(), index = found();
    if (index == LOWEST) return;
    volatile i64 *words = record.data();
    if (!blockIdx.x && !thread.number && !words[0]) {
        words[1] = index;
        __threadfence_system();
        words[0] = code;
    }
    using Value = typename Target::Value;
    for (Forwards at(loop); at.next();)
        target.store(from_word<Value>(sizeof(Value) > 1 ? -1 : 0), at);  // NaN, -1 or false
}

// A term of a product is hidden if a marked factor is -0.0.
struct Marks {
    bool left, right;

    OPGEN_INLINE Marks(Thread &thread) { left = thread.word(), right = thread.word(); }
    static OPGEN_INLINE bool is_mark(real x) { return bit_cast<i64>(double(x)) == LOWEST; }
    OPGEN_INLINE real term(real a, real b) const {
        return (left && is_mark(a)) || (right && is_mark(b)) ? 0 : a * b;
    }
};

template <class Left, class Right, class Result> OPGEN_INLINE void dot(Thread thread) {
    Axis kept(thread), depth(thread);
    Tensor<Left, 2> left(thread, kept, depth);
    Tensor<Right, 2> right(thread, kept, depth);
    Tensor<Result, 1> result(thread, kept);
    Loop rows(thread), terms(thread);
    Marks marks(thread);
    for (Forwards row(rows); row.next();) {
        Total<Sum, real> total(terms);
        for (Forwards k(terms); k.next();) total.include(marks.term(left(row, k), right(row, k)));
        result.store(total.result(), row);
    }
}

// A block of 256 threads takes a tile of 64 by 64 results, and `share` of the depth.
template <class Left, class Right, class Result> OPGEN_INLINE void product(Thread thread) {
    constexpr int TILE = 64, SLICE = 16, OWN = 4, PITCH = TILE + 1;
    Axis batch(thread), rows(thread), depth(thread), columns(thread);
    Tensor<Left, 3> left(thread, batch, rows, depth);
    Tensor<Right, 3> right(thread, batch, columns, depth);
    Tensor<Result, 3> result(thread, batch, rows, columns);
    Marks marks(thread);
    i64 share = thread.word(), parts = thread.word();
    bool left_along_depth = thread.word(), right_along_depth = thread.word();

    i64 tile = blockIdx.x / parts, across = (columns.size + TILE - 1) / TILE;
    i64 down = (rows.size + TILE - 1) / TILE, row = tile / across % down * TILE;
    i64 column = tile % across * TILE, start = thread.part * share;
    i64 stop = minimum(start + share, depth.size);
    Position sample{tile / across / down};
    int y = thread.number / SLICE, x = thread.number % SLICE;
    real *a = reinterpret_cast<real *>(opgen_shared), *b = a + SLICE * PITCH;
    auto stage = [&](real *slice, const auto &tensor, i64 first, i64 k, bool along_depth) {
        OPGEN_UNROLL
        for (int n = 0; n < OWN; n++) {
            int i = (along_depth ? y : x) + n * SLICE, d = along_depth ? x : y;
            slice[d * PITCH + i] = k + d < stop ? tensor(sample, first + i, Position{k + d}) : 0;
        }
    };

    real block[OWN][OWN] = {};
    double total[OWN][OWN] = {};
    for (i64 k = start; k < stop; k += SLICE) {
        stage(a, left, row, k, left_along_depth);
        stage(b, right, column, k, right_along_depth);
        __syncthreads();
        OPGEN_UNROLL
        for (int d = 0; d < SLICE; d++) {
            OPGEN_UNROLL
            for (int n = 0; n < OWN * OWN; n++) {
                int i = n / OWN, j = n % OWN;
                block[i][j] = fused(a[d * PITCH + y + i * SLICE], b[d * PITCH + x + j * SLICE], block[i][j]);
            }
        }
        __syncthreads();
        if ((k + SLICE) % 256 && k + SLICE < stop) continue;
        OPGEN_UNROLL
        for (int n = 0; n < OWN * OWN; n++)
            total[n / OWN][n % OWN] += block[n / OWN][n % OWN], block[n / OWN][n % OWN] = 0;
    }
    thread.spare = 0;
    OPGEN_UNROLL
    for (int n = 0; n < OWN * OWN; n++) {
        i64 i = row + y + n / OWN * SLICE, j = column + x + n % OWN * SLICE;
        double sum = total[n / OWN][n % OWN];
        if (isnan(sum) && (marks.left || marks.right)) {
            sum = 0;
            for (i64 k = start; k < stop; k++) sum += marks.term(left(sample, i, k), right(sample, j, k));
        }
        result.store(sum, sample, i, j);
    }
}

// A merge sort of positions, in which each finds its own place. Runs keep only their first `kept`.
template <class Terms> struct Ordered {
    Tensor<Terms, 2> terms;
    OPGEN_INLINE bool precedes(const Position &line, i64 a, i64 b, bool descending) const {
        u64 first = key_of(terms(line, a)), second = key_of(terms(line, b));
        return first == second ? a < b : (first < second) != descending;
    }
};

template <class Terms, class Order> OPGEN_INLINE void rank_runs(Thread thread) {
    Axis lines(thread), along(thread), slots(thread);
    Ordered<Terms> ordered{{thread, lines, along}};
    Tensor<Order, 2> order(thread, lines, slots);
    Loop line_loop(thread), item_loop(thread);
    bool descending = thread.word();
    i64 width = thread.word(), kept = thread.word();
    for (Forwards line(line_loop); line.next();)
        for (Forwards item(item_loop); item.next();) {
            i64 run = item.at / width, rank = 0;
            for (i64 other = run * width; other < minimum((run + 1) * width, along.size); other++)
                rank += ordered.precedes(line, other, item.at, descending);
            if (rank < kept) order.store(item.at, line, run * kept + rank);
        }
}

template <class Terms, class Order, class Merged> OPGEN_INLINE void merge_runs(Thread thread) {
    Axis lines(thread), along(thread), slots(thread);
    Ordered<Terms> ordered{{thread, lines, along}};
    Tensor<Order, 2> order(thread, lines, slots);
    Tensor<Merged, 2> merged(thread, lines, slots);
    Loop line_loop(thread), slot_loop(thread);
    bool descending = thread.word();
    i64 width = thread.word(), held = thread.word(), kept = thread.word();
    auto length = [&](i64 run) { return clip(along.size - run * width, 0LL, held); };
    for (Forwards line(line_loop); line.next();)
        for (Forwards slot(slot_loop); slot.next();) {
            i64 run = slot.at / held, rank = slot.at % held, low = 0, high = length(run ^ 1);
            if (rank >= length(run)) continue;
            i64 item = order(line, slot);
            while (low < high) {
                i64 middle = (low + high) / 2, other = order(line, (run ^ 1) * held + middle);
                if (ordered.precedes(line, other, item, descending)) low = middle + 1;
                else high = middle;
            }
            if (rank + low < kept) merged.store(item, line, run / 2 * kept + rank + low);
        }
}

template <class Terms, class Order, class Values, class Places>
OPGEN_INLINE void pick_sorted(Thread thread) {
    Axis lines(thread), along(thread), slots(thread), to(thread);
    Tensor<Terms, 2> terms(thread, lines, along);
    Tensor<Order, 2> order(thread, lines, slots);
    Tensor<Values, 2> values(thread, lines, to);
    Tensor<Places, 2> places(thread, lines, to);
    Loop line_loop(thread), rank_loop(thread);
    for (Forwards line(line_loop); line.next();)
        for (Forwards rank(rank_loop); rank.next();) {
            i64 item = order(line, rank);
            values.store(terms(line, item), line, rank);
            places.store(item, line, rank);
        }
}

// NaN is the largest. An integer and a float compare exactly.
OPGEN_INLINE bool is_less(real a, real b) { return key_of(a) < key_of(b); }
OPGEN_INLINE bool is_less(i64 a, i64 b) { return a < b; }
OPGEN_INLINE bool is_less(i64 a, real b) { return !(b < real(0x1p63)) || a < to_int(ceil(b)); }
OPGEN_INLINE bool is_less(real a, i64 b) { return a < real(-0x1p63) || (a < real(0x1p63) && to_int(floor(a)) < b); }
OPGEN_INLINE real comparable(real x) { return x; }
OPGEN_INLINE i64 comparable(i64 x) { return x; }
OPGEN_INLINE i64 comparable(bool x) { return x; }

template <class Edges, class Values, class Result> OPGEN_INLINE void search(Thread thread) {
    Axis all(thread), along(thread);
    Tensor<Edges, 2> edges(thread, all, along);
    Tensor<Values, 1> values(thread, all);
    Tensor<Result, 1> result(thread, all);
    Loop loop(thread);
    bool right = thread.word();
    for (Forwards at(loop); at.next();) {
        auto value = comparable(values(at));
        i64 low = 0, high = along.size;
        while (low < high) {
            i64 middle = (low + high) / 2;
            auto edge = comparable(edges(at, middle));
            if (right ? !is_less(value, edge) : is_less(edge, value)) low = middle + 1;
            else high = middle;
        }
        result.store(low, at);
    }
}

}  // namespace opgen
