// Copied from opgen. Do not edit.
// Reductions and scans. Lanes combine in a fixed order, so each run gives the same bits.
#pragma once
#include "loops.cuh"

namespace opgen {

struct Sum {
    template <class T> static OPGEN_INLINE T identity() { return 0; }
    template <class T> static OPGEN_INLINE T of(T a, T b) { return a + b; }
    static OPGEN_INLINE i64 of(i64 a, i64 b) { return plus(a, b); }
};
struct Prod {
    template <class T> static OPGEN_INLINE T identity() { return 1; }
    template <class T> static OPGEN_INLINE T of(T a, T b) { return a * b; }
    static OPGEN_INLINE i64 of(i64 a, i64 b) { return times(a, b); }
};
struct Max {
    static constexpr bool FLIPS = false;  // the order of its keys
    template <class T> static OPGEN_INLINE T identity() { return least(T()); }
    template <class T> static OPGEN_INLINE T of(T a, T b) { return maximum(a, b); }
    static OPGEN_INLINE real least(real) { return -infinity(); }
    static OPGEN_INLINE i64 least(i64) { return LOWEST; }
    static OPGEN_INLINE bool least(bool) { return false; }
};
struct Min {
    static constexpr bool FLIPS = true;
    template <class T> static OPGEN_INLINE T identity() { return most(T()); }
    template <class T> static OPGEN_INLINE T of(T a, T b) { return minimum(a, b); }
    static OPGEN_INLINE real most(real) { return infinity(); }
    static OPGEN_INLINE i64 most(i64) { return HIGHEST; }
    static OPGEN_INLINE bool most(bool) { return true; }
};

// `terms` is the loop in which the terms came.
template <class How, class T> OPGEN_INLINE T across_lanes(T value, const Loop &terms) {
    const Thread &thread = terms.thread;
    for (unsigned bits = terms.all_bits & thread.spare; bits; bits &= bits - 1) {
        unsigned bit = bits & -bits;
        T other = thread.exchange(value, bit);
        value = thread.number & bit ? How::of(other, value) : How::of(value, other);
    }
    return value;
}

template <class How, class T> struct Total {
    const Loop &terms;
    T value = How::template identity<T>();

    OPGEN_INLINE Total(const Loop &loop) : terms(loop) {}
    OPGEN_INLINE void include(T term) {
        if (terms.thread.active) value = How::of(value, term);
    }
    OPGEN_INLINE T result() const { return across_lanes<How>(value, terms); }
};

// Short blocks with a float64 total, so that a long sum does not drift.
template <> struct Total<Sum, real> {
    const Loop &terms;
    double value = 0;
    real block = 0;
    int count = 0;

    OPGEN_INLINE Total(const Loop &loop) : terms(loop) {}
    OPGEN_INLINE void include(real term) {
        if (terms.thread.active) block += term;
        if (++count == 32) value += block, block = 0, count = 0;
    }
    OPGEN_INLINE real result() const { return across_lanes<Sum>(value + block, terms); }
};

template <> struct Total<Prod, real> {
    const Loop &terms;
    double value = 1;

    OPGEN_INLINE Total(const Loop &loop) : terms(loop) {}
    OPGEN_INLINE void include(real term) {
        if (terms.thread.active) value *= term;
    }
    OPGEN_INLINE real result() const { return across_lanes<Prod>(value, terms); }
};

// Where blocks share a running sum, pass 0 leaves the total of each in `totals`.
struct RunningSum {
    const Loop &loop;
    double *mine, carry = 0;

    OPGEN_INLINE RunningSum(const Loop &along, i64 totals) : loop(along) {
        const Thread &thread = loop.thread;
        mine = totals ? (double *)totals + i64(blockIdx.x) * blockDim.x + thread.number : nullptr;
        if (mine && thread.pass)
            for (i64 back = thread.part; back > 0; back--) carry += mine[-back * blockDim.x];
    }
    OPGEN_INLINE real step(real term) {
        const Thread &thread = loop.thread;
        double total = thread.active ? term : 0, prefix = total;
        for (unsigned bits = loop.bits; bits; bits &= bits - 1) {
            unsigned bit = bits & -bits;
            double other = thread.exchange(total, bit);
            if (thread.number & bit) prefix += other;
            total += other;
        }
        prefix += carry, carry += total;
        if (mine && !thread.pass) *mine = carry;
        return prefix;
    }
};

// h = continues ? gain * previous + term : otherwise
struct Scan {
    const Loop &loop;
    double carry = 0;

    struct Affine {
        double gain, term;
        bool continues;

        OPGEN_INLINE double operator()(double h) const { return continues ? gain * h + term : term; }
        OPGEN_INLINE Affine after(const Affine &first) const {
            if (!continues) return *this;
            double both = gain * first.gain;
            // A product that has underflowed must still pass on an infinite state.
            if (both == 0 && gain != 0 && first.gain != 0) both = sign(gain) * sign(first.gain) * 5e-324;
            return {both, (*this)(first.term), first.continues};
        }
    };

    OPGEN_INLINE Scan(const Loop &along) : loop(along) {}
    OPGEN_INLINE real step(real gain, real term, bool continues, real otherwise) {
        const Thread &thread = loop.thread;
        Affine own = continues ? Affine{gain, term, true} : Affine{0, otherwise, false};
        if (!thread.active) own = {1, 0, true};
        if (!loop.bits) return carry = own(carry);
        Affine total = own, prefix = own;
        for (unsigned bits = loop.bits; bits; bits &= bits - 1) {
            unsigned bit = bits & -bits;
            Affine other = {thread.exchange(total.gain, bit), thread.exchange(total.term, bit),
                            thread.exchange(total.continues, bit)};
            if (thread.number & bit) prefix = prefix.after(other);
            total = thread.number & bit ? total.after(other) : other.after(total);
        }
        if (__syncthreads_or(!isfinite(own.gain) || !isfinite(prefix.gain))) return in_turn(own);
        double h = prefix(carry);
        carry = total(carry);
        return h;
    }

    // Beside a gain that is not finite, the order of the steps matters.
    OPGEN_INLINE real in_turn(const Affine &own) {
        u64 &slot = opgen_shared[loop.thread.number & ~loop.bits];
        double h = 0;
        for (unsigned lane = 0; lane < loop.lanes; lane++) {
            if (lane == loop.lane) slot = bit_cast<u64>(h = own(carry));
            __syncthreads();
            carry = bit_cast<double>(slot);
            __syncthreads();
        }
        return h;
    }
};

}  // namespace opgen
