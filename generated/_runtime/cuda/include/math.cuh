// Copied from opgen. Do not edit.
// The table of scalar functions. `spec/scalars.py` has the NumPy twins of the unusual ones.
#pragma once
#include "types.cuh"

namespace opgen {

#define OPGEN_UNARY(name, library)                            \
    OPGEN_INLINE float name(float x) { return ::library##f(x); } \
    OPGEN_INLINE double name(double x) { return ::library(x); }
#define OPGEN_BINARY(name, library)                                       \
    OPGEN_INLINE float name(float a, float b) { return ::library##f(a, b); } \
    OPGEN_INLINE double name(double a, double b) { return ::library(a, b); }
#define OPGEN_SAME(name) OPGEN_UNARY(name, name)

OPGEN_UNARY(abs, fabs) OPGEN_UNARY(round, rint) OPGEN_SAME(floor) OPGEN_SAME(ceil)
OPGEN_SAME(sqrt) OPGEN_SAME(exp) OPGEN_SAME(expm1) OPGEN_SAME(exp2) OPGEN_SAME(log)
OPGEN_SAME(log1p) OPGEN_SAME(log2) OPGEN_SAME(log10) OPGEN_SAME(sin) OPGEN_SAME(cos)
OPGEN_SAME(tan) OPGEN_SAME(asin) OPGEN_SAME(acos) OPGEN_SAME(atan) OPGEN_SAME(sinh)
OPGEN_SAME(cosh) OPGEN_SAME(tanh) OPGEN_SAME(asinh) OPGEN_SAME(acosh) OPGEN_SAME(atanh)
OPGEN_SAME(erf) OPGEN_SAME(erfc) OPGEN_SAME(lgamma)
OPGEN_BINARY(power, pow) OPGEN_BINARY(atan2, atan2) OPGEN_BINARY(hypot, hypot)
OPGEN_BINARY(truncated_remainder, fmod)
OPGEN_INLINE float fused(float a, float b, float c) { return ::fmaf(a, b, c); }
OPGEN_INLINE double fused(double a, double b, double c) { return ::fma(a, b, c); }

// Integers wrap, which C++ promises only of unsigned ones.
OPGEN_INLINE i64 plus(i64 a, i64 b) { return u64(a) + u64(b); }
OPGEN_INLINE i64 minus(i64 a, i64 b) { return u64(a) - u64(b); }
OPGEN_INLINE i64 times(i64 a, i64 b) { return u64(a) * u64(b); }
OPGEN_INLINE i64 negated(i64 x) { return minus(0, x); }
OPGEN_INLINE i64 abs(i64 x) { return x < 0 ? negated(x) : x; }

template <class T> OPGEN_INLINE T where(bool c, T a, T b) { return c ? a : b; }
template <class T> OPGEN_INLINE T itself(T x) { return x; }
template <class T> OPGEN_INLINE T saturating(T x) { return x; }
template <class T> OPGEN_INLINE bool isnan(T x) { return x != x; }
template <class T> OPGEN_INLINE bool isinf(T x) { return abs(double(x)) == infinity(); }
template <class T> OPGEN_INLINE bool isfinite(T x) { return abs(double(x)) < infinity(); }
template <class T> OPGEN_INLINE T maximum(T a, T b) { return b > a || b != b ? b : a; }
template <class T> OPGEN_INLINE T minimum(T a, T b) { return b < a || b != b ? b : a; }
template <class T> OPGEN_INLINE T clip(T x, T low, T top) { return minimum(maximum(x, low), top); }
template <class T> OPGEN_INLINE T relu(T x) { return maximum(x, T(0)); }
template <class T> OPGEN_INLINE T sign(T x) { return x > 0 ? T(1) : x < 0 ? T(-1) : x; }
template <class T> OPGEN_INLINE bool reaches(T term, T peak) { return term == peak || isnan(term); }
template <class T> OPGEN_INLINE real to_float(T x) { return real(x); }
OPGEN_INLINE bool within(i64 at, i64 start, i64 stop) { return start <= at && at < stop; }

OPGEN_INLINE i64 to_int(bool x) { return x; }
OPGEN_INLINE i64 to_int(i64 x) { return x; }
OPGEN_INLINE i64 to_int(real x) {
    return x != x ? 0 : x >= real(0x1p63) ? HIGHEST : x <= real(-0x1p63) ? LOWEST : i64(x);
}

OPGEN_INLINE i64 floor_divide(i64 a, i64 b) {
    if (b == 0 || b == -1) return times(a, b);
    i64 quotient = a / b;
    return quotient - (quotient * b != a && (a < 0) != (b < 0));
}
OPGEN_INLINE i64 remainder(i64 a, i64 b) {
    if (a >= 0 && a < b) return a;  // as most positions that wrap around are
    return b == 0 ? 0 : minus(a, times(floor_divide(a, b), b));
}
OPGEN_INLINE real remainder(real a, real b) {
    real left = truncated_remainder(a, b);
    return left != 0 && (left < 0) != (b < 0) ? left + b : left;
}
OPGEN_INLINE real floor_divide(real a, real b) {
    real exact = floor((a - remainder(a, b)) / b + real(0.5));
    real unbounded = (a < 0) != (b < 0) && a != 0 ? -1 : 0;
    return b == 0 ? a / b : isnan(exact) && abs(a) < abs(b) ? unbounded : exact;
}

OPGEN_INLINE real rsqrt(real x) { return 1 / sqrt(x); }
OPGEN_INLINE real gated(real x, real gate) { return gate == 0 ? 0 : x * gate; }
OPGEN_INLINE real one_minus_square(real x) { return (1 - x) * (1 + x); }
OPGEN_INLINE real exp_nonpositive(real x) { return exp(x); }
OPGEN_INLINE real exp_of_gap(real x, bool) { return exp(x); }

// `decay` is exp(-|x|).
OPGEN_INLINE real sigmoid_from(real x, real decay) { return (x < 0 ? decay : 1) / (1 + decay); }
OPGEN_INLINE real softplus_from(real x, real decay) { return relu(x) + log1p(decay); }
OPGEN_INLINE real sigmoid(real x) { return sigmoid_from(x, exp(-abs(x))); }
OPGEN_INLINE real softplus(real x) { return softplus_from(x, exp(-abs(x))); }
OPGEN_INLINE real sigmoid_slope(real x) {
    real decay = exp(-abs(x));
    return decay / ((1 + decay) * (1 + decay));
}
OPGEN_INLINE real tanh_slope(real x) { return 4 * sigmoid_slope(2 * x); }
OPGEN_INLINE real logaddexp(real a, real b) {
    return maximum(a, b) + log1p(exp(a == b ? real(0) : -abs(a - b)));
}

OPGEN_INLINE real hypot_slope(real a, real b) {
    real size = maximum(abs(a), abs(b));
    if (size == 0) return 0;
    a = isinf(a) ? sign(a) : a / size;
    return a / hypot(a, isinf(b) ? sign(b) : b / size);
}
OPGEN_INLINE real atan2_slope(real a, real b) {
    real length = hypot(a, b);
    return hypot_slope(b, a) / (length == 0 ? 1 : length);
}

template <int N> OPGEN_INLINE double polygamma(double x) {
    constexpr double PI = 3.141592653589793;
    constexpr int STEPS = 20;
    auto raised = [](double base) { return N == 0 ? base : N == 1 ? base * base : base * base * base; };
    double y = x < -0.5 ? 1 - x : x, t = 1 / (y + STEPS), steps = 0, series = 0;
    for (int k = STEPS - 1; k >= 0; k--) steps += raised(1 / (k ? y + k : y));
    const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730};
    OPGEN_UNROLL
    for (int k = 12; k > 0; k -= 2)
        series = (series + bernoulli[k / 2 - 1] * (N == 0 ? 1. / k : N == 1 ? 1 : k + 1)) * t * t;
    double total = N == 0 ? series - log(y + STEPS) : (1 + series) * (N == 1 ? t : t * t);
    total += (N == 2 ? 2 : 1) * (steps + raised(t) / 2);
    if (!(x < -0.5)) return N == 1 ? total : -total;
    double offset = x - round(x), sine = sin(PI * offset);
    double cot = sine == 0 ? not_a_number() : sin(PI * (0.5 - abs(offset))) / sine;
    return -total - (N == 0 ? cot : (N == 1 ? -1 : 2 * cot) / (sine * sine)) * raised(PI);
}
OPGEN_INLINE real digamma(real x) { return polygamma<0>(x); }
OPGEN_INLINE real trigamma(real x) { return polygamma<1>(x); }
OPGEN_INLINE real tetragamma(real x) { return polygamma<2>(x); }

}  // namespace opgen
