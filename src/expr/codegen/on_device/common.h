// What the kernels that make inputs and judge outputs have in common.

// No product is fused into a sum, so that random numbers have the same bits as on the host.
#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF
#define MULTIPLY(a, b) ((a) * (b))
#else
#define MULTIPLY __dmul_rn
#endif

// The words of the summary.
#define SUSPECTS 0
#define ERROR_SHARE 1
#define NEEDS_HOST 2
#define LARGEST 3
#define WORST_SHARE 4
#define LEAST_LISTED 5

// The values of `mode` in a kernel that judges.
#define ALL_ELEMENTS 0
#define SAMPLES 1
#define POISON 2

// The generator of `eval/random.rs`.
FUNCTION ulong random_bits(ulong stream, ulong index) {
    ulong state = stream + (index + 1) * 0x9e3779b97f4a7c15UL;
    state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9UL;
    state = (state ^ state >> 27) * 0x94d049bb133111ebUL;
    return state ^ state >> 31;
}

FUNCTION double random_fraction(ulong stream, ulong index) {
    return (double)(long)(random_bits(stream, index) >> 11) * 0x1p-53;
}

FUNCTION uchar nibble(long place, GLOBAL_MEM const uchar *bytes) { return bytes[place / 2] >> 4 * (place % 2) & 15; }

FUNCTION float from_f4e2m1(uint bits) {
    uint exponent = bits >> 1 & 3, digit = bits & 1;
    float size = exponent == 0 ? 0.5f * digit : 0.25f * ((2 + digit) << exponent);
    return bits & 8 ? -size : size;
}

FUNCTION double exponent_of(double x) { return (int)(as_ulong(x) >> 52) - 1023; }

// Returns an index below `length`. If the given one is not, the host is left to report it.
FUNCTION long checked(GLOBAL_MEM uint *summary, long index, long length) {
    if ((ulong)index < (ulong)length) return index;
    summary[NEEDS_HOST] = 1;
    return 0;
}

// The bits of floats that are not negative are in the same order as their values.
FUNCTION void raise_to(GLOBAL_MEM uint *word, float value) {
    if (as_uint(value) > *(GLOBAL_MEM volatile uint *)word) atomic_max(word, as_uint(value));
}

// Leaves an element for the host, if it was asked for by its number among the samples, or if it may be wrong.
FUNCTION void report(GLOBAL_MEM uint *summary, GLOBAL_MEM double *records, long sample, long flat, double expected,
                     double allowed, double share, double actual, double before, ulong actual_bits, ulong before_bits) {
    GLOBAL_MEM volatile uint *seen = summary;
    long place = MOST_SUSPECTS + sample;
    if (fabs(expected) < 0x1p127) raise_to(summary + LARGEST, fabs(expected));
    if (sample < 0 && share <= 1) {
        raise_to(summary + ERROR_SHARE, share);
        return;
    }
    if (sample < 0) {
        raise_to(summary + WORST_SHARE, fmin(share, 0x1p100));
        if (share < as_float(summary[LEAST_LISTED]) || seen[SUSPECTS] > MOST_SUSPECTS) return;
        place = atomic_add(summary + SUSPECTS, 1u);
        if (place >= MOST_SUSPECTS) return;
    }
    GLOBAL_MEM double *record = records + 8 * place;
    record[0] = flat, record[1] = expected, record[2] = allowed, record[3] = share;
    record[4] = actual, record[5] = before;
    record[6] = as_double(actual_bits), record[7] = as_double(before_bits);
}
