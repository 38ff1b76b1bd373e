// Counter-based random numbers, with the bits that the CPU's kernels give.
#pragma once
#include "math.cuh"

namespace opgen {

OPGEN_INLINE u64 scrambled_key(u64 bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL;
    return bits ^ bits >> 31;
}
OPGEN_INLINE unsigned first_round(unsigned bits) { return (bits ^ bits >> 16) * 0x7FEB352Du; }
OPGEN_INLINE unsigned second_round(unsigned bits) { return (bits ^ bits >> 15) * 0x846CA68Bu; }

struct RandomWords {
    unsigned coarse, fine;
    OPGEN_INLINE RandomWords(u64 key, u64 draw, u64 position) {
        u64 keys = scrambled_key(scrambled_key(key) + (draw + 1) * 0x9E3779B97F4A7C15ULL);
        unsigned first = first_round(unsigned(position) * 0x9E3779B9u + unsigned(keys));
        coarse = second_round(first ^ unsigned((keys >> 32) + (position >> 32)));
        fine = second_round(first_round(first + coarse));
    }

    // The middle of each step. In float32 they are a little short, since the last rounds up.
    OPGEN_INLINE real spread(real start, real width) const {
        constexpr bool is_wide = sizeof(real) == 8;
        real step = is_wide ? 0x1p-52 : 0x1p-31 * (1 - 0x1p-24), steps = coarse >> 1;
        if (is_wide) steps = fused(steps, real(0x1p21), real(fine >> 11));
        return fused(steps, width * step, start + width * (step / 2));
    }
};

OPGEN_INLINE real uniform(i64 key, i64 draw, i64 position) {
    return RandomWords(key, draw, position).spread(0, 1);
}

// The last place of the range stays free, or a draw could round to its end.
OPGEN_INLINE real uniform_from(i64 key, i64 draw, i64 position, real start, real width) {
    constexpr bool is_wide = sizeof(real) == 8;
    RandomWords words(key, draw, position);
    real kept = 1 - (abs(start / width) + 1) * real(is_wide ? 0x1p-52 : 0x1p-23);
    width *= kept > 0 ? kept : 0;
    bool is_narrow = abs(width) < real(is_wide ? 0x1p-960 : 0x1p-90);
    return is_narrow ? fused(words.spread(0, 1), width, start) : words.spread(start, width);
}

OPGEN_INLINE i64 integers(i64 key, i64 draw, i64 position, i64 high) {
    u64 total = 0, count = maximum(high, 1LL), mask = 0xffffffffULL;
    OPGEN_UNROLL
    for (i64 stream = 0; stream < 3; stream++) {
        u64 bits = RandomWords(key, draw + (stream << 32), position).coarse;
        bits ^= bits >> 16;
        u64 carry = ((count & mask) * bits + (total & mask)) >> 32;
        total = (count >> 32) * bits + (total >> 32) + carry;
    }
    return total;
}

// A draw that a store in this format does not round to 0 or 1.
template <class F> OPGEN_INLINE real inside(real draw) { return draw; }
template <> OPGEN_INLINE real inside<Format<real, float16>>(real draw) {
    return clip(draw, real(0x1p-24), real(1 - 0x1p-11));
}
template <> OPGEN_INLINE real inside<Format<real, bfloat16>>(real draw) {
    return minimum(draw, real(1 - 0x1p-8));
}

}  // namespace opgen
