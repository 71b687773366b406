// The part of the portable language that is the same on every backend.
typedef ushort bfloat16;
#define vload_bfloat16(offset, pointer) as_float((uint)(pointer)[offset] << 16)
#define vstore_bfloat16(value, offset, pointer) ((void)((pointer)[offset] = dm_to_bfloat16(value)))

// To nearest, and ties to even. NaN stays NaN.
FUNCTION ushort dm_to_bfloat16(float dm_value) {
    uint dm_bits = as_uint(dm_value);
    return dm_value != dm_value ? 0x7fc0 : (dm_bits + 0x7fff + (dm_bits >> 16 & 1)) >> 16;
}

// The 8-bit floats lie in arrays of `uchar`. A store rounds to nearest, with ties to even, and saturates.
#define vload_f8e4m3(offset, pointer) dm_from_fp8((pointer)[offset], 3, 7, 0x7e)
#define vload_f8e5m2(offset, pointer) dm_from_fp8((pointer)[offset], 2, 15, 0x7b)
#define vload_f8e8m0(offset, pointer) dm_from_e8m0((pointer)[offset])
#define vstore_f8e4m3(value, offset, pointer) ((void)((pointer)[offset] = dm_to_fp8(value, 3, 7, 0x7e)))
#define vstore_f8e5m2(value, offset, pointer) ((void)((pointer)[offset] = dm_to_fp8(value, 2, 15, 0x7b)))
#define vstore_f8e8m0(value, offset, pointer) ((void)((pointer)[offset] = dm_to_e8m0(value)))

// The type has `dm_digits` stored digits, and `dm_largest` is the bits of its largest finite value.
FUNCTION float dm_from_fp8(uint dm_bits, int dm_digits, int dm_bias, uint dm_largest) {
    uint dm_size = dm_bits & 0x7f, dm_wide = (dm_size << (23 - dm_digits)) + ((127 - dm_bias) << 23);
    if (dm_size >> dm_digits == 0) dm_wide = as_uint(dm_size * as_float((uint)(128 - dm_bias - dm_digits) << 23));
    if (dm_size > dm_largest) dm_wide = dm_size == 0x7c ? 0x7f800000 : 0x7fc00000;
    return as_float(dm_wide | (dm_bits & 0x80) << 24);
}

FUNCTION uchar dm_to_fp8(float dm_value, int dm_digits, int dm_bias, uint dm_largest) {
    uint dm_size = as_uint(dm_value) & 0x7fffffff;
    if (dm_size > 0x7f800000) return 0x7f;
    int dm_exponent = (int)(dm_size >> 23) - 127 + dm_bias, dm_cut = 23 - dm_digits;
    // A subnormal result keeps fewer digits.
    if (dm_exponent < 1) dm_cut += dm_exponent < -6 ? 7 : 1 - dm_exponent, dm_exponent = 1;
    uint dm_significand = (dm_size & 0x7fffff) | 0x800000;
    uint dm_kept = (dm_significand + (1u << (dm_cut - 1)) - 1 + (dm_significand >> dm_cut & 1)) >> dm_cut;
    uint dm_bits = dm_kept + ((dm_exponent - 1) << dm_digits);
    return (as_uint(dm_value) >> 24 & 0x80) | (dm_bits > dm_largest ? dm_largest : dm_bits);
}

FUNCTION float dm_from_e8m0(uint dm_bits) {
    return as_float(dm_bits == 0xff ? 0x7fc00000u : dm_bits == 0 ? 0x400000u : dm_bits << 23);
}

FUNCTION uchar dm_to_e8m0(float dm_value) {
    uint dm_size = as_uint(dm_value) & 0x7fffffff, dm_bits = dm_size < 0x600000 ? 0 : (dm_size + 0x400000) >> 23;
    return dm_size > 0x7f800000 ? 0xff : dm_bits > 0xfe ? 0xfe : dm_bits;
}

#ifndef __OPENCL_VERSION__
#define CLK_LOCAL_MEM_FENCE 1
#define CLK_GLOBAL_MEM_FENCE 2
#define atom_add atomic_add
#define atom_sub atomic_sub
#define atom_min atomic_min
#define atom_max atomic_max
#define atom_xchg atomic_xchg
#define atom_cmpxchg atomic_cmpxchg
#define atomic_inc(pointer) atomic_add(pointer, 1)
#define atomic_dec(pointer) atomic_sub(pointer, 1)
#define mad(a, b, c) ((a) * (b) + (c))
#define clamp(value, low, high) min(max(value, low), high)
#define CHAR_MIN (-128)
#define CHAR_MAX 127
#define UCHAR_MAX 255
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-2147483647 - 1)
#define INT_MAX 2147483647
#define UINT_MAX 0xffffffffu
#define LONG_MIN (-LONG_MAX - 1)
#define LONG_MAX ((long)0x7fffffffffffffff)
#define ULONG_MAX ((ulong)0xffffffffffffffff)
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_MIN 0x1p-1022
#define DBL_EPSILON 0x1p-52
#define M_PI 3.14159265358979323846
#define M_E 2.71828182845904523536
#define M_LN2 0.693147180559945309417
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.707106781186547524401
#define M_PI_F ((float)M_PI)
#define M_E_F ((float)M_E)
#define M_LN2_F ((float)M_LN2)
#define M_SQRT2_F ((float)M_SQRT2)
#define M_SQRT1_2_F ((float)M_SQRT1_2)
#endif
