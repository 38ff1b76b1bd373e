// What NVRTC gives a program, in terms of `runtime.cpp`.
#define __global__
#define __device__
#define __shared__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define memcpy __builtin_memcpy

struct Coordinate {
    unsigned x;
};
#define threadIdx (Coordinate{emulated_coordinate(0)})
#define blockIdx (Coordinate{emulated_coordinate(1)})
#define blockDim (Coordinate{emulated_coordinate(2)})

extern "C" {
unsigned emulated_coordinate(int which);
int __syncthreads_or(int flag);
unsigned long long __shfl_xor_sync(unsigned lanes, unsigned long long value, unsigned bit);
void atomicAdd(unsigned long long *, unsigned long long);
void atomicMax(unsigned long long *, unsigned long long);
void atomicOr(unsigned long long *, unsigned long long);
unsigned short narrow_to_half(float);
float widen_half(unsigned short);

// <cmath> would take longer to compile than the kernel does.
#define UNARY(name) double name(double); float name##f(float);
#define BINARY(name) double name(double, double); float name##f(float, float);
UNARY(fabs) UNARY(rint) UNARY(floor) UNARY(ceil) UNARY(sqrt) UNARY(exp) UNARY(expm1) UNARY(exp2)
UNARY(log) UNARY(log1p) UNARY(log2) UNARY(log10) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin)
UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(erf) UNARY(erfc) UNARY(lgamma) BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(fmod)
double fma(double, double, double), ldexp(double, int);
float fmaf(float, float, float);
}

inline void __syncthreads() { __syncthreads_or(0); }
inline void __threadfence_system() {}
