// The portable language in CUDA C++.
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#ifndef NULL
#define NULL 0
#endif
#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#endif

#define KERNEL extern "C" __global__
#define FUNCTION __device__ inline
#define INLINE
#define GLOBAL_MEM
#define LOCAL_MEM
#define LOCAL_MEM_DECL __shared__
#define CONSTANT_MEM
#define CONSTANT_MEM_DECL __constant__
#define restrict __restrict__
#define SIZE_T size_t
#define LOCAL_BARRIER __syncthreads()
#define barrier(fences) __syncthreads()
#define mem_fence(fences) __threadfence()
#define COMPLEX_CTR(type) dm_complex<type>
template <class dm_T> FUNCTION dm_T dm_complex(decltype(dm_T::x) dm_re, decltype(dm_T::x) dm_im) { return {dm_re, dm_im}; }

#define DM_ALONG(vector, beyond) (dm_axis == 0 ? vector.x : dm_axis == 1 ? vector.y : dm_axis == 2 ? vector.z : beyond)
FUNCTION size_t get_local_id(uint dm_axis) { return DM_ALONG(threadIdx, 0); }
FUNCTION size_t get_local_size(uint dm_axis) { return DM_ALONG(blockDim, 1); }
#ifdef DM_HUGE
// A launch past the grid's limits goes in parts. This holds the part's first group, and the number of all groups.
extern "C" { __constant__ ulong dm_grid[6]; }
FUNCTION size_t get_group_id(uint dm_axis) { return dm_axis < 3 ? dm_grid[dm_axis] + DM_ALONG(blockIdx, 0) : 0; }
FUNCTION size_t get_num_groups(uint dm_axis) { return dm_axis < 3 ? dm_grid[3 + dm_axis] : 1; }
#else
FUNCTION size_t get_group_id(uint dm_axis) { return DM_ALONG(blockIdx, 0); }
FUNCTION size_t get_num_groups(uint dm_axis) { return DM_ALONG(gridDim, 1); }
#endif
FUNCTION size_t get_global_id(uint dm_axis) { return get_group_id(dm_axis) * get_local_size(dm_axis) + get_local_id(dm_axis); }
FUNCTION size_t get_global_size(uint dm_axis) { return get_num_groups(dm_axis) * get_local_size(dm_axis); }

// Stored in 16 bits and computed in float, which spares the toolkit's headers.
struct half {
    ushort dm_bits;
    half() = default;
    __device__ half(float dm_value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(dm_bits) : "f"(dm_value)); }
    __device__ operator float() const {
        float dm_value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(dm_value) : "h"(dm_bits));
        return dm_value;
    }
#define DM_ASSIGN(op) __device__ half &operator op##=(float dm_other) { return *this = (float)*this op dm_other; }
    DM_ASSIGN(+) DM_ASSIGN(-) DM_ASSIGN(*) DM_ASSIGN(/)
};
DM_CODE(half, DM_F16)
#define vload_half(offset, pointer) ((float)(pointer)[offset])
#define vstore_half(value, offset, pointer) ((void)((pointer)[offset] = (float)(value)))

template <class dm_To, class dm_From> FUNCTION dm_To dm_as(dm_From dm_value) {
    static_assert(sizeof(dm_To) == sizeof(dm_From), "`as_` needs a value of the same size");
    dm_To dm_result;
    memcpy(&dm_result, &dm_value, sizeof dm_result);
    return dm_result;
}
#define as_int dm_as<int>
#define as_uint dm_as<uint>
#define as_long dm_as<long>
#define as_ulong dm_as<ulong>
#define as_float dm_as<float>
#define as_double dm_as<double>

template <class dm_T> FUNCTION ulong dm_unsigned(dm_T dm_a) { return (ulong)dm_a << (64 - 8 * sizeof dm_a) >> (64 - 8 * sizeof dm_a); }
template <class dm_T> FUNCTION dm_T popcount(dm_T dm_a) { return __popcll(dm_unsigned(dm_a)); }
template <class dm_T> FUNCTION dm_T clz(dm_T dm_a) { return __clzll(dm_unsigned(dm_a)) - 64 + 8 * sizeof dm_a; }
template <class dm_T, class dm_U> FUNCTION dm_T rotate(dm_T dm_a, dm_U dm_b) {
    return dm_unsigned(dm_a) << (dm_b & (8 * sizeof dm_a - 1)) | dm_unsigned(dm_a) >> (-dm_b & (8 * sizeof dm_a - 1));
}
FUNCTION int mul_hi(int dm_a, int dm_b) { return __mulhi(dm_a, dm_b); }
FUNCTION uint mul_hi(uint dm_a, uint dm_b) { return __umulhi(dm_a, dm_b); }
FUNCTION long mul_hi(long dm_a, long dm_b) { return __mul64hi(dm_a, dm_b); }
FUNCTION ulong mul_hi(ulong dm_a, ulong dm_b) { return __umul64hi(dm_a, dm_b); }
FUNCTION uint dm_abs(int dm_a) { return dm_a < 0 ? 0u - dm_a : dm_a; }
FUNCTION ulong dm_abs(long dm_a) { return dm_a < 0 ? 0ul - dm_a : dm_a; }
template <class dm_T> FUNCTION dm_T dm_abs(dm_T dm_a) { return dm_a < 0 ? -dm_a : dm_a; }
#define abs(a) dm_abs(+(a))

// CUDA spells its 64-bit integers `long long`, and orders only the signed kind.
#define DM_ATOMICS(type, ring, ordered) \
    FUNCTION type atomic_add(volatile type *dm_p, type dm_v) { return atomicAdd((ring *)dm_p, (ring)dm_v); } \
    FUNCTION type atomic_sub(volatile type *dm_p, type dm_v) { return atomicAdd((ring *)dm_p, -(ring)dm_v); } \
    FUNCTION type atomic_and(volatile type *dm_p, type dm_v) { return atomicAnd((ring *)dm_p, (ring)dm_v); } \
    FUNCTION type atomic_or(volatile type *dm_p, type dm_v) { return atomicOr((ring *)dm_p, (ring)dm_v); } \
    FUNCTION type atomic_xor(volatile type *dm_p, type dm_v) { return atomicXor((ring *)dm_p, (ring)dm_v); } \
    FUNCTION type atomic_xchg(volatile type *dm_p, type dm_v) { return atomicExch((ring *)dm_p, (ring)dm_v); } \
    FUNCTION type atomic_min(volatile type *dm_p, type dm_v) { return atomicMin((ordered *)dm_p, (ordered)dm_v); } \
    FUNCTION type atomic_max(volatile type *dm_p, type dm_v) { return atomicMax((ordered *)dm_p, (ordered)dm_v); } \
    FUNCTION type atomic_cmpxchg(volatile type *dm_p, type dm_old, type dm_v) { return atomicCAS((ring *)dm_p, (ring)dm_old, (ring)dm_v); }
DM_ATOMICS(int, uint, int)
DM_ATOMICS(uint, uint, uint)
DM_ATOMICS(long, unsigned long long, long long)
DM_ATOMICS(ulong, unsigned long long, unsigned long long)
FUNCTION float atomic_xchg(volatile float *dm_p, float dm_v) { return atomicExch((float *)dm_p, dm_v); }
