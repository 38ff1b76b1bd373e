// The types that tensors are stored in. A program defines `real`, RANK and PACK before this.
#pragma once

#define OPGEN_INLINE __device__ __forceinline__
#define OPGEN_UNROLL _Pragma("unroll")

namespace opgen {

using i64 = long long;
using u64 = unsigned long long;

template <class To, class From> OPGEN_INLINE To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

constexpr i64 HIGHEST = 0x7fffffffffffffffLL, LOWEST = -HIGHEST - 1;
OPGEN_INLINE real infinity() { return bit_cast<float>(0x7f800000u); }
OPGEN_INLINE real not_a_number() { return bit_cast<float>(0x7fc00000u); }

struct float16 {
    unsigned short bits;
    float16() = default;
#ifdef __CUDA_ARCH__
    OPGEN_INLINE float16(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
    OPGEN_INLINE operator float() const {
        float x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
        return x;
    }
#else
    OPGEN_INLINE float16(float x) : bits(narrow_to_half(x)) {}
    OPGEN_INLINE operator float() const { return widen_half(bits); }
#endif
};

struct bfloat16 {
    unsigned short bits;
    bfloat16() = default;
    OPGEN_INLINE bfloat16(float x) {
        unsigned wide = bit_cast<unsigned>(x);
        bits = x != x ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
    }
    OPGEN_INLINE operator float() const { return bit_cast<float>(unsigned(bits) << 16); }
};

// A tensor's elements count as one type, and lie in memory as another.
template <class V, class S> struct Format {
    using Value = V;
    using Stored = S;
};

// A word of the launch holds a float as a double.
template <class T> OPGEN_INLINE T from_word(i64 word) { return T(word); }
template <> OPGEN_INLINE real from_word<real>(i64 word) { return bit_cast<double>(word); }

// A boolean that stands for one of two floats, which are given as words.
template <i64 NO, i64 YES> struct Choice {
    bool is_set;
    OPGEN_INLINE operator real() const { return from_word<real>(is_set ? YES : NO); }
};

// Unsigned words in the order of the values. NaN is the largest, and -0.0 equals 0.0.
OPGEN_INLINE u64 key_of(i64 x) { return u64(x) ^ u64(LOWEST); }
OPGEN_INLINE u64 key_of(bool x) { return key_of(i64(x)); }
OPGEN_INLINE u64 key_of(real x) {
    u64 bits = bit_cast<u64>(x == 0 ? 0.0 : double(x));
    return x != x ? ~0ULL : x < 0 ? ~bits : bits | u64(LOWEST);
}
template <class T> OPGEN_INLINE T from_key(u64 key) { return T(i64(key ^ u64(LOWEST))); }
template <> OPGEN_INLINE real from_key<real>(u64 key) {
    return bit_cast<double>(key >> 63 ? key ^ u64(LOWEST) : ~key);
}

}  // namespace opgen
