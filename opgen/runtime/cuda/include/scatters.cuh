// Scatters, by atomic operations on integers. Their order changes no bit, and no sum drifts.
//
// The words of a target start as zero. An extreme is one word, with the order of its terms. A float sum
// takes two passes. The first finds the largest term of each target. The second adds the terms in fixed
// point, with that one just under 2**bits, and what they lose goes to a third word if there is one.
#pragma once
#include "reductions.cuh"
#include "tensors.cuh"

namespace opgen {

template <class How, class T> struct Tally {
    static constexpr u64 FLIP = How::FLIPS ? ~0ULL : 0;

    OPGEN_INLINE Tally(Thread &thread) { thread.word(), thread.word(), thread.word(); }
    OPGEN_INLINE void add(u64 *word, T term, int pass) const {
        if (pass) atomicMax(word, isnan(term) ? ~0ULL : key_of(term) ^ FLIP);
    }
    OPGEN_INLINE T result(const u64 *word) const {
        if (!*word) return How::template identity<T>();
        T unflipped = from_key<T>(*word);
        return !~*word && isnan(unflipped) ? unflipped : from_key<T>(*word ^ FLIP);
    }
};

template <> struct Tally<Sum, i64> {
    OPGEN_INLINE Tally(Thread &thread) { thread.word(), thread.word(), thread.word(); }
    OPGEN_INLINE void add(u64 *word, i64 term, int pass) const {
        if (pass && term) atomicAdd(word, u64(term));
    }
    OPGEN_INLINE i64 result(const u64 *word) const { return *word; }
};

template <> struct Tally<Sum, real> {
    i64 plane;  // the distance between the words of a target
    int bits, words;

    OPGEN_INLINE Tally(Thread &t) { plane = t.word(), bits = t.word(), words = t.word(); }
    OPGEN_INLINE int scale(u64 peak) const { return bits - (int(peak >> 52) - 1022); }
    OPGEN_INLINE void add(u64 *word, real term, int pass) const {
        if (term == 0) return;
        if (!pass) {
            atomicMax(word, bit_cast<u64>(abs(double(term))));
        } else if (isfinite(bit_cast<double>(*word))) {
            double scaled = ::ldexp(double(term), scale(*word)), whole = round(scaled);
            atomicAdd(word + plane, u64(i64(whole)));
            if (words == 3 && whole != scaled)
                atomicAdd(word + 2 * plane, u64(i64(round(::ldexp(scaled - whole, bits)))));
        } else if (!isfinite(term)) {
            atomicOr(word + plane, term > 0 ? 1ULL : term < 0 ? 2ULL : 3ULL);
        }
    }
    OPGEN_INLINE real result(const u64 *word) const {
        i64 sum = word[plane];
        if (!isfinite(bit_cast<double>(*word)))
            return sum == 1 ? infinity() : sum == 2 ? -infinity() : not_a_number();
        double rest = words == 3 ? ::ldexp(double(i64(word[2 * plane])), -bits) : 0;
        return ::ldexp(double(sum) + rest, -scale(*word));
    }
};

template <class How, class F, int AXES> struct Scatter : Layout<AXES> {
    using Value = typename F::Value;
    Tally<How, Value> tally;

    template <class... A>
    OPGEN_INLINE Scatter(Thread &t, const A &...axes) : Layout<AXES>(t, axes...), tally(t) {}

    template <class... S> OPGEN_INLINE void add(Value term, const S &...subscripts) const {
        auto place = this->place_of(subscripts...);
        if (place.is_inside && this->address && this->thread.stores())
            tally.add((u64 *)this->address + place.offset, term, this->thread.pass);
    }
    template <class... S> OPGEN_INLINE Value operator()(const S &...subscripts) const {
        return tally.result((const u64 *)this->address + this->place_of(subscripts...).offset);
    }
};

}  // namespace opgen
