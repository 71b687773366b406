// The part of the portable language that is the same on every backend.
typedef ushort bfloat16;
#define vload_bfloat16(offset, pointer) as_float((uint)(pointer)[offset] << 16)
#define vstore_bfloat16(value, offset, pointer) ((void)((pointer)[offset] = dm_to_bfloat16(value)))

// To nearest, and ties to even. NaN stays NaN.
FUNCTION ushort dm_to_bfloat16(float dm_value) {
    uint dm_bits = as_uint(dm_value);
    return dm_value != dm_value ? 0x7fc0 : (dm_bits + 0x7fff + (dm_bits >> 16 & 1)) >> 16;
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
