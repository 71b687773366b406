// The portable language in OpenCL C.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
#ifdef cl_khr_int64_extended_atomics
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif
#define KERNEL __kernel
#define FUNCTION
#define INLINE
#define GLOBAL_MEM __global
#define LOCAL_MEM __local
#define LOCAL_MEM_DECL __local
#define CONSTANT_MEM __constant
#define CONSTANT_MEM_DECL __constant
#define SIZE_T size_t
#define LOCAL_BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define COMPLEX_CTR(type) (type)
#ifndef NULL
#define NULL 0
#endif
