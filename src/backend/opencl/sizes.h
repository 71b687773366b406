
// No driver tells a type's size, but each tells a kernel's required group size, with no need to run it.
// NVIDIA's compiler refuses such a kernel if it is empty.
#define DM_SIZE_PROBE(name, type) \
    __kernel __attribute__((reqd_work_group_size(sizeof(type), 1, 1))) void name(__global int *dm_out) { *dm_out = 0; }
