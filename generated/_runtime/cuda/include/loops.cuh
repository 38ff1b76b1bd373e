// Copied from opgen. Do not edit.
// How the threads of a grid share the turns of a loop nest. `schedule.py` decides it.
//
// Each loop has some bits of the thread's number as its lanes. Threads that differ only in bits which
// no enclosing loop has taken compute the same values, and the first of them stores. A loop with a
// barrier or a shuffle inside it is converged: all threads take all turns, and those past its end are
// inactive, so that they touch no tensor.
//
// Constructors take their fields from the words of the launch, in the order in which `frames.py`
// writes them.
#pragma once
#include "math.cuh"

extern __shared__ unsigned long long opgen_shared[];

namespace opgen {

struct Thread {
    const i64 *words;
    unsigned number, spare;
    bool active = true;
    int pass;       // some kernels run twice, first to measure and then to write
    unsigned part;  // of a reduction or a scan that several blocks share

    OPGEN_INLINE Thread(const i64 *given)
        : words(given), number(threadIdx.x), spare(blockDim.x - 1) {
        pass = word();
        part = blockIdx.x % unsigned(word());
    }
    OPGEN_INLINE i64 word() { return *words++; }
    template <class T> OPGEN_INLINE T scalar() { return from_word<T>(word()); }
    OPGEN_INLINE bool stores() const { return active && !(number & spare); }

    // The value of the thread whose number differs in this bit. All threads must ask.
    template <class T> OPGEN_INLINE T exchange(T value, unsigned bit) const {
        u64 word = 0;
        memcpy(&word, &value, sizeof value);
        if (bit < 32) {
            word = __shfl_xor_sync(0xffffffffu, word, bit);
        } else {
            opgen_shared[number] = word;
            __syncthreads();
            word = opgen_shared[number ^ bit];
            __syncthreads();
        }
        memcpy(&value, &word, sizeof value);
        return value;
    }
};

struct Loop {
    Thread &thread;
    i64 first, last;  // its range in this launch
    i64 start, stop;  // the turns of this block, counted from 0
    unsigned bits, all_bits, lane, lanes;
    bool is_converged;

    OPGEN_INLINE Loop(Thread &t) : thread(t) {
        first = t.word(), last = t.word();
        i64 share = t.word();
        unsigned divisor = t.word(), blocks = t.word(), shift = t.word();
        lanes = t.word(), all_bits = t.word(), is_converged = t.word();
        bits = (lanes - 1) << shift, lane = (t.number & bits) >> shift;
        start = blockIdx.x / divisor % blocks * share;
        stop = minimum(start + share, last - first);
    }

    OPGEN_INLINE Loop between(i64 low, i64 high) const {
        Loop ragged = *this;
        ragged.start = clip(low, first, last) - first;
        ragged.stop = clip(high, first, last) - first;
        return ragged;
    }

    // What one step of a recurrence has stored, the next may read.
    OPGEN_INLINE void finish_step() const {
        if (is_converged) __syncthreads();
    }
};

// A place that is known to lie within its axis.
struct Position {
    i64 at;
};

// Each turn of a thread takes WIDTH neighbouring positions.
template <int WIDTH, bool BACKWARDS> struct Turns : Position {
    const Loop loop;
    const bool was_active;
    i64 base, delay = 0, overtime = 0;

    OPGEN_INLINE Turns(const Loop &given) : loop(given), was_active(given.thread.active) {
        base = loop.start - i64(loop.lanes) * WIDTH;
        loop.thread.spare ^= loop.bits;
    }
    // By anti-diagonals: each lane of the loop around it starts `skew` turns after the one before.
    OPGEN_INLINE Turns(const Loop &given, const Loop &around, i64 skew) : Turns(given) {
        delay = around.lane * skew, overtime = (around.lanes - 1) * skew;
    }
    OPGEN_INLINE ~Turns() {
        loop.thread.spare ^= loop.bits;
        loop.thread.active = was_active;
    }
    OPGEN_INLINE bool next() {
        base += i64(loop.lanes) * WIDTH;
        i64 turn = base + i64(loop.lane) * WIDTH - delay;
        at = BACKWARDS ? loop.last - 1 - turn : loop.first + turn;
        loop.thread.active = was_active && turn >= 0 && turn < loop.stop;
        return loop.is_converged ? base < loop.stop + overtime : loop.thread.active;
    }
    OPGEN_INLINE bool has(int item) const { return at + item < loop.first + loop.stop; }
    OPGEN_INLINE Position operator[](int item) const { return {at + item}; }
};

using Forwards = Turns<1, false>;
using Backwards = Turns<1, true>;
using Packs = Turns<PACK, false>;

}  // namespace opgen
