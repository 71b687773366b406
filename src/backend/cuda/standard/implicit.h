// What nvcc gives every file through `cuda_runtime.h`, and NVRTC lacks: the limits and the maths of C's library.
#pragma once
#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define CHAR_MIN ((char)-1 < 0 ? SCHAR_MIN : 0)
#define CHAR_MAX ((char)-1 < 0 ? SCHAR_MAX : UCHAR_MAX)
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX 2147483647
#define UINT_MAX 4294967295U
#define LONG_MIN (-LONG_MAX - 1L)
#define LONG_MAX 9223372036854775807L
#define ULONG_MAX 18446744073709551615UL
#define LLONG_MIN (-LLONG_MAX - 1LL)
#define LLONG_MAX 9223372036854775807LL
#define ULLONG_MAX 18446744073709551615ULL

// NVRTC has no built-in for these, and takes the quotients as constants.
#define INFINITY (1.0f / 0.0f)
#define NAN (0.0f / 0.0f)
#define HUGE_VALF INFINITY
#define HUGE_VAL (1.0 / 0.0)
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
// As in NVIDIA's `cuda/std/cstdint`, which defines these names too.
typedef long long int64_t;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

// NVRTC has these functions, but not in `std`.
#define DM_STD(name) namespace std { using ::name; }
DM_STD(size_t) DM_STD(ptrdiff_t) DM_STD(memcpy) DM_STD(memset) DM_STD(printf)
DM_STD(abs) DM_STD(fabs) DM_STD(fmin) DM_STD(fmax) DM_STD(fdim) DM_STD(fma) DM_STD(fmod) DM_STD(remainder)
DM_STD(copysign) DM_STD(nextafter)
DM_STD(sqrt) DM_STD(cbrt) DM_STD(hypot) DM_STD(pow) DM_STD(exp) DM_STD(exp2) DM_STD(expm1) DM_STD(log) DM_STD(log2)
DM_STD(log10) DM_STD(log1p)
DM_STD(sin) DM_STD(cos) DM_STD(tan) DM_STD(asin) DM_STD(acos) DM_STD(atan) DM_STD(atan2) DM_STD(sinh) DM_STD(cosh)
DM_STD(tanh) DM_STD(asinh) DM_STD(acosh) DM_STD(atanh)
DM_STD(erf) DM_STD(erfc) DM_STD(tgamma) DM_STD(lgamma) DM_STD(frexp) DM_STD(ldexp) DM_STD(modf) DM_STD(scalbn)
DM_STD(ilogb) DM_STD(logb)
DM_STD(floor) DM_STD(ceil) DM_STD(trunc) DM_STD(round) DM_STD(rint) DM_STD(nearbyint) DM_STD(lround) DM_STD(llround)
DM_STD(lrint) DM_STD(llrint)
DM_STD(isnan) DM_STD(isinf) DM_STD(isfinite) DM_STD(signbit)
