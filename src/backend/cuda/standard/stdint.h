// `<stdint.h>` for NVRTC. `implicit.h` has the signed ones.
#pragma once
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
typedef int64_t intptr_t, intmax_t;
typedef uint64_t uintptr_t, uintmax_t;
DM_STD(int8_t) DM_STD(int16_t) DM_STD(int32_t) DM_STD(int64_t) DM_STD(intptr_t) DM_STD(intmax_t)
DM_STD(uint8_t) DM_STD(uint16_t) DM_STD(uint32_t) DM_STD(uint64_t) DM_STD(uintptr_t) DM_STD(uintmax_t)

#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX
#define UINT64_MAX ULLONG_MAX
#define SIZE_MAX ULLONG_MAX
#define UINTPTR_MAX ULLONG_MAX
#define PTRDIFF_MAX LLONG_MAX
#define INT8_C(value) value
#define INT16_C(value) value
#define INT32_C(value) value
#define INT64_C(value) value##LL
#define UINT8_C(value) value
#define UINT16_C(value) value
#define UINT32_C(value) value##U
#define UINT64_C(value) value##ULL
