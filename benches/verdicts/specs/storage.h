// Loads, stores and roundings for arrays of T. Every kernel takes a `style` and a `bug`, and bug 0 is none.
// Each spec names its styles and its own bugs in two enums, which the script reads.
enum { NO_BUG, ONE_PERCENT_HIGH, SKIPS_LAST, TRUNCATES, OWN_BUGS };

#define IN GLOBAL_MEM const T *
#define OUT GLOBAL_MEM T *

// Rounds to nearest, or toward zero, with `spare` fewer bits than a float has.
FUNCTION float shorten(float value, int spare, int truncates) {
    uint bits = as_uint(value);
    // Without `volatile`, GCC 12 can drop a truncation of 16 bits.
    volatile uint kept = (truncates ? bits : bits + (1u << spare - 1) - 1 + (bits >> spare & 1)) >> spare;
    return as_float(kept << spare);
}

#if defined(IS_F16)
#define T half
#define LOAD(array, i) vload_half(i, array)
#define PUT(array, i, value) vstore_half(value, i, array)
#define NARROW(value) narrow_to_half(value)
#define TRUNCATE(value) shorten(value, 13, 1)
#define COARSE(value) shorten(value, 13, 0)
FUNCTION float narrow_to_half(float value) {
    return fabs(value) < 0x1p-14f ? rint(value * 0x1p24f) * 0x1p-24f : shorten(value, 13, 0);
}
#elif defined(IS_BF16)
#define T bfloat16
#define LOAD(array, i) vload_bfloat16(i, array)
#define PUT(array, i, value) vstore_bfloat16(value, i, array)
#define NARROW(value) shorten(value, 16, 0)
#define TRUNCATE(value) shorten(value, 16, 1)
#define COARSE(value) shorten(value, 16, 0)
#else
#define T float
#define LOAD(array, i) ((array)[i])
#define PUT(array, i, value) ((array)[i] = (value))
#define NARROW(value) (value)
// An f32 kernel loses precision by passing through tf32.
#define TRUNCATE(value) shorten(value, 13, 1)
#define COARSE(value) shorten(value, 13, 0)
#endif

// The bugs that any kernel can have. `is_last` marks the last element of the output.
FUNCTION float spoil(int bug, float value, int is_last) {
    if (bug == ONE_PERCENT_HIGH) return 1.01f * value;
    if (bug == SKIPS_LAST && is_last) return 0;
    return bug == TRUNCATES ? TRUNCATE(value) : value;
}

#define STORE(array, i, count, value) PUT(array, i, spoil(bug, value, (i) + 1 == (count)))
