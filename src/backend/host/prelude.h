// The portable language in C. No system header is included, since those claim names such as `y1` and take time.
#if __SIZEOF_LONG__ == 4
#define long long long
#endif
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef struct __attribute__((aligned(8))) { float x, y; } float2;
typedef struct __attribute__((aligned(16))) { double x, y; } double2;
#ifdef __FLT16_MAX__
typedef _Float16 half;
#define vload_half(offset, pointer) ((float)(pointer)[offset])
#define vstore_half(value, offset, pointer) ((void)((pointer)[offset] = (half)(value)))
#else
// The compiler has no 16-bit float, so this one is for storage only, as in OpenCL without `cl_khr_fp16`.
typedef struct { ushort dm_bits; } half;
#define DM_HALF DM_ASSOCIATION(half, DM_F16)
#define vload_half(offset, pointer) dm_from_half((pointer)[offset].dm_bits)
#define vstore_half(value, offset, pointer) ((void)((pointer)[offset].dm_bits = dm_to_half(value)))
#endif
#define bool _Bool
#define true 1
#define false 0
#define NULL ((void *)0)
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

#define KERNEL static inline __attribute__((always_inline))
#define FUNCTION static inline
#define INLINE
#define GLOBAL_MEM
#define LOCAL_MEM
#define LOCAL_MEM_DECL static __thread
#define CONSTANT_MEM const
#define CONSTANT_MEM_DECL static const
#define SIZE_T size_t
#define DM_TEXT(number) #number
#define DM_PLACE(line) __FILE__ ":" DM_TEXT(line)
#define LOCAL_BARRIER dm_barrier(__COUNTER__, DM_PLACE(__LINE__))
#define barrier(fences) LOCAL_BARRIER
#define mem_fence(fences) __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define COMPLEX_CTR(type) (type) DM_BRACED
#define DM_BRACED(re, im) {re, im}

// Kept apart and never pointed to, so that the compiler holds them in registers and vectorises over them.
static __thread size_t dm_global_id[3], dm_local_id[3], dm_group_id[3], dm_local_size[3], dm_group_count[3];
#define DM_GETTER(name, value, beyond) \
    KERNEL size_t name(uint dm_axis) { return dm_axis < 3 ? value : beyond; }
DM_GETTER(get_global_id, dm_global_id[dm_axis], 0)
DM_GETTER(get_local_id, dm_local_id[dm_axis], 0)
DM_GETTER(get_group_id, dm_group_id[dm_axis], 0)
DM_GETTER(get_local_size, dm_local_size[dm_axis], 1)
DM_GETTER(get_num_groups, dm_group_count[dm_axis], 1)
DM_GETTER(get_global_size, dm_group_count[dm_axis] * dm_local_size[dm_axis], 1)
KERNEL void dm_barrier(int, const char *);
int printf(const char *, ...);


#define DM_ONE(name) \
    KERNEL float dm_##name##f(float dm_x) { return __builtin_##name##f(dm_x); } \
    KERNEL double dm_##name(double dm_x) { return __builtin_##name(dm_x); }
#define DM_TWO(name) \
    KERNEL float dm_##name##f(float dm_x, float dm_y) { return __builtin_##name##f(dm_x, dm_y); } \
    KERNEL double dm_##name(double dm_x, double dm_y) { return __builtin_##name(dm_x, dm_y); }
DM_ONE(sqrt) DM_ONE(cbrt) DM_ONE(exp) DM_ONE(exp2) DM_ONE(exp10) DM_ONE(expm1) DM_ONE(log) DM_ONE(log2) DM_ONE(log10)
DM_ONE(log1p) DM_ONE(sin) DM_ONE(cos) DM_ONE(tan) DM_ONE(asin) DM_ONE(acos) DM_ONE(atan) DM_ONE(sinh) DM_ONE(cosh)
DM_ONE(tanh) DM_ONE(asinh) DM_ONE(acosh) DM_ONE(atanh) DM_ONE(erf) DM_ONE(erfc) DM_ONE(tgamma) DM_ONE(lgamma)
DM_ONE(floor) DM_ONE(ceil) DM_ONE(trunc) DM_ONE(round) DM_ONE(rint) DM_ONE(fabs)
DM_TWO(pow) DM_TWO(atan2) DM_TWO(hypot) DM_TWO(fmod) DM_TWO(remainder) DM_TWO(copysign) DM_TWO(fdim) DM_TWO(fmin)
DM_TWO(fmax) DM_TWO(nextafter)
KERNEL float dm_fmaf(float dm_x, float dm_y, float dm_z) { return __builtin_fmaf(dm_x, dm_y, dm_z); }
KERNEL double dm_fma(double dm_x, double dm_y, double dm_z) { return __builtin_fma(dm_x, dm_y, dm_z); }
KERNEL double dm_sinpi(double dm_x) {
    double dm_whole = __builtin_rint(dm_x), dm_sine = __builtin_sin(3.14159265358979323846 * (dm_x - dm_whole));
    return __builtin_fmod(dm_whole, 2) == 0 ? dm_sine : -dm_sine;
}
KERNEL double dm_cospi(double dm_x) { return dm_sinpi(0.5 - __builtin_fabs(__builtin_remainder(dm_x, 2))); }
KERNEL float dm_sinpif(float dm_x) { return dm_sinpi(dm_x); }
KERNEL float dm_cospif(float dm_x) { return dm_cospi(dm_x); }

// A maths function works in double if any argument is one, and otherwise in float.
#define DM_MATHS(name, like) _Generic((like) + 0.0f, float: dm_##name##f, default: dm_##name)
#define sqrt(a) DM_MATHS(sqrt, a)(a)
#define cbrt(a) DM_MATHS(cbrt, a)(a)
#define exp(a) DM_MATHS(exp, a)(a)
#define exp2(a) DM_MATHS(exp2, a)(a)
#define exp10(a) DM_MATHS(exp10, a)(a)
#define expm1(a) DM_MATHS(expm1, a)(a)
#define log(a) DM_MATHS(log, a)(a)
#define log2(a) DM_MATHS(log2, a)(a)
#define log10(a) DM_MATHS(log10, a)(a)
#define log1p(a) DM_MATHS(log1p, a)(a)
#define sin(a) DM_MATHS(sin, a)(a)
#define cos(a) DM_MATHS(cos, a)(a)
#define tan(a) DM_MATHS(tan, a)(a)
#define asin(a) DM_MATHS(asin, a)(a)
#define acos(a) DM_MATHS(acos, a)(a)
#define atan(a) DM_MATHS(atan, a)(a)
#define sinh(a) DM_MATHS(sinh, a)(a)
#define cosh(a) DM_MATHS(cosh, a)(a)
#define tanh(a) DM_MATHS(tanh, a)(a)
#define asinh(a) DM_MATHS(asinh, a)(a)
#define acosh(a) DM_MATHS(acosh, a)(a)
#define atanh(a) DM_MATHS(atanh, a)(a)
#define erf(a) DM_MATHS(erf, a)(a)
#define erfc(a) DM_MATHS(erfc, a)(a)
#define tgamma(a) DM_MATHS(tgamma, a)(a)
#define lgamma(a) DM_MATHS(lgamma, a)(a)
#define floor(a) DM_MATHS(floor, a)(a)
#define ceil(a) DM_MATHS(ceil, a)(a)
#define trunc(a) DM_MATHS(trunc, a)(a)
#define round(a) DM_MATHS(round, a)(a)
#define rint(a) DM_MATHS(rint, a)(a)
#define fabs(a) DM_MATHS(fabs, a)(a)
#define sinpi(a) DM_MATHS(sinpi, a)(a)
#define cospi(a) DM_MATHS(cospi, a)(a)
#define pow(a, b) DM_MATHS(pow, (a) + (b))(a, b)
#define atan2(a, b) DM_MATHS(atan2, (a) + (b))(a, b)
#define hypot(a, b) DM_MATHS(hypot, (a) + (b))(a, b)
#define fmod(a, b) DM_MATHS(fmod, (a) + (b))(a, b)
#define remainder(a, b) DM_MATHS(remainder, (a) + (b))(a, b)
#define copysign(a, b) DM_MATHS(copysign, (a) + (b))(a, b)
#define fdim(a, b) DM_MATHS(fdim, (a) + (b))(a, b)
#define fmin(a, b) DM_MATHS(fmin, (a) + (b))(a, b)
#define fmax(a, b) DM_MATHS(fmax, (a) + (b))(a, b)
#define nextafter(a, b) DM_MATHS(nextafter, (a) + (b))(a, b)
#define fma(a, b, c) DM_MATHS(fma, (a) + (b) + (c))(a, b, c)
#define rsqrt(a) (1 / sqrt(a))
#define isnan(a) (__builtin_isnan(a) != 0)
#define isinf(a) (__builtin_isinf(a) != 0)
#define isfinite(a) (__builtin_isfinite(a) != 0)
#define signbit(a) (__builtin_signbit(a) != 0)

// Each use gets names of its own, since one may stand inside another's argument.
#define DM_WITH(body, a, b) DM_WITH_COUNTED(body, a, b, __COUNTER__)
#define DM_WITH_COUNTED(body, a, b, count) DM_WITH_NAMED(body, a, b, count)
#define DM_WITH_NAMED(body, a, b, count) \
    ({ __auto_type dm_a##count = (a); __auto_type dm_b##count = (b); body(dm_a##count, dm_b##count); })
#define DM_MIN(a, b) (b < a || a != a ? b : a)
#define DM_MAX(a, b) (a < b || a != a ? b : a)
#define DM_ABS(a, zero) _Generic(a + 0, int: (uint)(a < zero ? 0u - a : a), long: (ulong)(a < zero ? (ulong)0 - a : a), \
    default: a < zero ? -a : a)
#define DM_BITS(a) (8 * (int)sizeof(a))
#define DM_UNSIGNED(a) ((ulong)a << (64 - DM_BITS(a)) >> (64 - DM_BITS(a)))
#define DM_POPCOUNT(a, zero) (__builtin_popcountll(DM_UNSIGNED(a)) + zero)
#define DM_CLZ(a, zero) (a == zero ? DM_BITS(a) : __builtin_clzll(DM_UNSIGNED(a)) - 64 + DM_BITS(a))
#define DM_ROTATE(a, b) (__typeof__(a))(DM_UNSIGNED(a) << (b & (DM_BITS(a) - 1)) | DM_UNSIGNED(a) >> (-b & (DM_BITS(a) - 1)))
#define min(a, b) DM_WITH(DM_MIN, a, b)
#define max(a, b) DM_WITH(DM_MAX, a, b)
#define abs(a) DM_WITH(DM_ABS, a, 0)
#define popcount(a) DM_WITH(DM_POPCOUNT, a, 0)
#define clz(a) DM_WITH(DM_CLZ, a, 0)
#define rotate(a, b) DM_WITH(DM_ROTATE, a, b)

KERNEL int dm_high_int(int dm_a, int dm_b) { return (long)dm_a * dm_b >> 32; }
KERNEL uint dm_high_uint(uint dm_a, uint dm_b) { return (ulong)dm_a * dm_b >> 32; }
KERNEL ulong dm_high_ulong(ulong dm_a, ulong dm_b) {
    ulong dm_low = (ulong)(uint)dm_a * (uint)dm_b, dm_cross = (dm_a >> 32) * (uint)dm_b + (dm_low >> 32);
    return (dm_a >> 32) * (dm_b >> 32) + (dm_cross >> 32) + (((uint)dm_a * (dm_b >> 32) + (uint)dm_cross) >> 32);
}
KERNEL long dm_high_long(long dm_a, long dm_b) { return dm_high_ulong(dm_a, dm_b) - (dm_a >> 63 & dm_b) - (dm_b >> 63 & dm_a); }
#define mul_hi(a, b) _Generic((a) + (b), int: dm_high_int, uint: dm_high_uint, long: dm_high_long, ulong: dm_high_ulong)(a, b)

#define DM_AS(type, a) ((union { __typeof__(a) dm_from; type dm_to; }){a}.dm_to)
#define as_int(a) DM_AS(int, a)
#define as_uint(a) DM_AS(uint, a)
#define as_long(a) DM_AS(long, a)
#define as_ulong(a) DM_AS(ulong, a)
#define as_float(a) DM_AS(float, a)
#define as_double(a) DM_AS(double, a)

#ifndef __FLT16_MAX__
FUNCTION float dm_from_half(uint dm_bits) {
    uint dm_size = dm_bits & 0x7fff, dm_wide = (dm_size << 13) + ((127 - 15) << 23);
    if (dm_size < 0x400) dm_wide = as_uint(dm_size * 0x1p-24f);
    if (dm_size >= 0x7c00) dm_wide |= 0x7f800000;
    return as_float(dm_wide | (dm_bits & 0x8000) << 16);
}

// To nearest, and ties to even. It takes a double, so that neither type is rounded twice.
FUNCTION ushort dm_to_half(double dm_value) {
    ulong dm_size = as_ulong(dm_value) << 1 >> 1;
    ushort dm_sign = as_ulong(dm_value) >> 48 & 0x8000;
    int dm_exponent = (int)(dm_size >> 52) - 1023 + 15, dm_cut = 42;
    if (dm_size > (ulong)0x7ff << 52) return dm_sign | 0x7e00;
    if (dm_exponent > 30) return dm_sign | 0x7c00;
    if (dm_exponent < -10) return dm_sign;
    // A subnormal result keeps fewer digits.
    if (dm_exponent < 1) dm_cut += 1 - dm_exponent, dm_exponent = 1;
    ulong dm_significand = dm_size << 12 >> 12 | (ulong)1 << 52;
    ulong dm_kept = (dm_significand + ((ulong)1 << (dm_cut - 1)) - 1 + (dm_significand >> dm_cut & 1)) >> dm_cut;
    return dm_sign | (dm_kept + ((dm_exponent - 1) << 10));
}
#endif

#define atomic_add(pointer, value) __atomic_fetch_add(pointer, value, __ATOMIC_RELAXED)
#define atomic_sub(pointer, value) __atomic_fetch_sub(pointer, value, __ATOMIC_RELAXED)
#define atomic_and(pointer, value) __atomic_fetch_and(pointer, value, __ATOMIC_RELAXED)
#define atomic_or(pointer, value) __atomic_fetch_or(pointer, value, __ATOMIC_RELAXED)
#define atomic_xor(pointer, value) __atomic_fetch_xor(pointer, value, __ATOMIC_RELAXED)
#define atomic_cmpxchg(pointer, old, value) __sync_val_compare_and_swap(pointer, old, value)
#define DM_UPDATE(pointer, value, pick) ({ \
    __auto_type dm_place = (pointer); \
    __typeof__(*dm_place + 0) dm_given = (value), dm_old = *dm_place, dm_new; \
    do dm_new = pick(dm_old, dm_given); \
    while (!__atomic_compare_exchange(dm_place, &dm_old, &dm_new, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)); \
    dm_old; })
#define DM_SECOND(a, b) b
#define atomic_xchg(pointer, value) DM_UPDATE(pointer, value, DM_SECOND)
#define atomic_min(pointer, value) DM_UPDATE(pointer, value, DM_MIN)
#define atomic_max(pointer, value) DM_UPDATE(pointer, value, DM_MAX)

#define DM_COMPLEX DM_ASSOCIATION(float2, DM_F32) DM_ASSOCIATION(double2, DM_F64)
