// Leaves a table of each kernel's parameters in the binary, for `signature.rs` to read.
#define DM_TABLE_HEAD(entry) 0x743a6d64u, 0x656c6261u, entry
enum { DM_OTHER, DM_I8, DM_I16, DM_I32, DM_I64, DM_U8, DM_U16, DM_U32, DM_U64, DM_F16, DM_BF16, DM_F32, DM_F64,
       DM_BOOL, DM_F8E4M3, DM_F8E5M2, DM_F8E8M0, DM_F4E2M1, DM_TENSOR_MAP = 100, DM_STREAM };
#define DM_LONG(first) (sizeof(long) == 8 ? first + 3 : first + 2)
#define DM_EACH_SCALAR(each) \
    each(char, DM_I8) each(signed char, DM_I8) each(short, DM_I16) each(int, DM_I32) each(long, DM_LONG(DM_I8)) \
    each(long long, DM_I64) each(unsigned char, DM_U8) each(unsigned short, DM_U16) each(unsigned, DM_U32) \
    each(unsigned long, DM_LONG(DM_U8)) each(unsigned long long, DM_U64) each(float, DM_F32) each(double, DM_F64)

#ifdef __cplusplus
template <class dm_T> struct dm_code { enum { dm_value = DM_OTHER }; };
#define DM_CODE(type, code) template <> struct dm_code<type> { enum { dm_value = code }; };
DM_EACH_SCALAR(DM_CODE)
DM_CODE(bool, DM_BOOL)
#ifdef __CUDACC__
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
DM_CODE(__half, DM_F16) DM_CODE(__half2, DM_F16) DM_CODE(__nv_bfloat16, DM_BF16) DM_CODE(__nv_bfloat162, DM_BF16)
#define DM_STRUCT(name, code) struct name; DM_CODE(name, code)
#define DM_FP8(format, code) \
    DM_STRUCT(__nv_fp8_##format, code) DM_STRUCT(__nv_fp8x2_##format, code) DM_STRUCT(__nv_fp8x4_##format, code)
DM_FP8(e4m3, DM_F8E4M3) DM_FP8(e5m2, DM_F8E5M2) DM_FP8(e8m0, DM_F8E8M0)
DM_STRUCT(__nv_fp4x2_e2m1, DM_F4E2M1) DM_STRUCT(__nv_fp4x4_e2m1, DM_F4E2M1)
DM_STRUCT(CUtensorMap_st, DM_TENSOR_MAP) DM_STRUCT(CUstream_st, DM_STREAM)
#define DM_VECTORS(name, code) DM_CODE(name##2, code) DM_CODE(name##3, code) DM_CODE(name##4, code)
DM_VECTORS(float, DM_F32) DM_VECTORS(int, DM_I32) DM_VECTORS(uint, DM_U32) DM_CODE(double2, DM_F64)
#endif

// The size of `void`, and of a struct that is only declared, is given as 0.
template <class dm_T, class = void> struct dm_size { enum { dm_value = 0 }; };
template <class dm_T> struct dm_size<dm_T, decltype(void(sizeof(dm_T)))> { enum { dm_value = sizeof(dm_T) }; };
template <> struct dm_size<void, void> { enum { dm_value = 0 }; };

template <class dm_T> struct dm_about {
    enum { dm_pointer = 0, dm_scalar = dm_code<dm_T>::dm_value, dm_bytes = dm_size<dm_T>::dm_value };
};
template <class dm_T> struct dm_about<const dm_T> : dm_about<dm_T> {};
template <class dm_T> struct dm_about<volatile dm_T> : dm_about<dm_T> {};
template <class dm_T> struct dm_about<const volatile dm_T> : dm_about<dm_T> {};
template <class dm_T> struct dm_about<dm_T *> : dm_about<dm_T> { enum { dm_pointer = dm_about<dm_T>::dm_pointer + 1 }; };
template <class dm_T> struct dm_about<dm_T *__restrict__> : dm_about<dm_T *> {};

#ifdef __CUDACC__
template <class dm_T> struct dm_about<dm_T &> : dm_about<dm_T> {};
#endif

struct dm_row { unsigned dm_words[3]; };
template <int dm_count> struct dm_table { unsigned dm_head[4]; dm_row dm_rows[dm_count + 1]; };
template <class> struct dm_function;
template <class dm_R, class... dm_A> struct dm_function<dm_R (*)(dm_A...)> {
    typedef dm_table<sizeof...(dm_A)> dm_type;
#ifdef __CUDACC__
    __host__ __device__
#endif
    static constexpr dm_type dm_make(unsigned dm_entry) {
        return {{DM_TABLE_HEAD(dm_entry), sizeof...(dm_A)},
                {{{dm_about<dm_A>::dm_pointer, dm_about<dm_A>::dm_scalar, dm_about<dm_A>::dm_bytes}}...}};
    }
};
#if __cplusplus >= 201703L
template <class dm_R, class... dm_A> struct dm_function<dm_R (*)(dm_A...) noexcept> : dm_function<dm_R (*)(dm_A...)> {};
#endif
#define DM_TABLE(entry, ...) \
    dm_function<decltype(&__VA_ARGS__)>::dm_type dm_table_##entry = dm_function<decltype(&__VA_ARGS__)>::dm_make(entry)

#else
#define DM_ASSOCIATION(type, code) type *: code, const type *: code, volatile type *: code, const volatile type *: code,
#ifdef __FLT16_MAX__
#define DM_HALF DM_ASSOCIATION(_Float16, DM_F16)
#elif !defined(DM_HALF)
#define DM_HALF
#endif
#ifndef DM_COMPLEX
#define DM_COMPLEX DM_ASSOCIATION(float _Complex, DM_F32) DM_ASSOCIATION(double _Complex, DM_F64)
#endif
#define DM_SCALAR(pointer) \
    _Generic(pointer, DM_EACH_SCALAR(DM_ASSOCIATION) DM_ASSOCIATION(_Bool, DM_BOOL) DM_HALF DM_COMPLEX default: DM_OTHER)
// The type of a parameter that is declared as `type`: unqualified, and a pointer in place of an array.
#define DM_PASSED(type) __typeof__(((void)0, *(type *)0))
#define DM_IS_POINTER(type) (__builtin_classify_type(*(type *)0) == 5)
// A pointer to the value, or to what the value points to.
#define DM_SUBJECT(type) __builtin_choose_expr(DM_IS_POINTER(type), ((void)0, *(type *)0), (type *)0)
// For a pointer to pointers, this is one more than the code of what they point to. For anything else it is 0.
#define DM_TO_LIST(type, code) \
    type **: code + 1, const type **: code + 1, type *const *: code + 1, const type *const *: code + 1,
#define DM_LISTED(type) _Generic(((void)0, *(type *)0), DM_EACH_SCALAR(DM_TO_LIST) DM_TO_LIST(void, DM_OTHER) default: 0)
#define DM_PARAMETER(type) DM_IS_POINTER(type) + !!DM_LISTED(type), \
    DM_LISTED(type) ? DM_LISTED(type) - 1 : DM_SCALAR(DM_SUBJECT(type)), \
    DM_LISTED(type) ? 0 : _Generic(DM_SUBJECT(type), DM_ASSOCIATION(void, 0) default: sizeof(*DM_SUBJECT(type)))
#endif
