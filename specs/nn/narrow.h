// Arrays of 16-bit floats, which are worked on as float. As only pointers are of T, no device needs fp16.
#ifdef IS_HALF
#define T half
#define LOAD vload_half
#define STORE vstore_half
#else
#define T bfloat16
#define LOAD vload_bfloat16
#define STORE vstore_bfloat16
#endif
