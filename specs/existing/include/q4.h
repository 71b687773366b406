// A block of 32 weights: a scale in half precision, and four bits for each weight, which count from -8.
#define BLOCK 32

typedef struct {
    // A `half` here would need cl_khr_fp16.
    ushort scale;
    // The low bits hold the first 16 weights, and the high bits the rest.
    uchar pairs[BLOCK / 2];
} q4;
