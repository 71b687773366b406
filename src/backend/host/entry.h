// The entry points that follow a kernel's source. `Launch` in `program.rs` has the layout of `dm_launch`.
struct dm_launch {
    void **dm_arguments;
    __SIZE_TYPE__ dm_size[3], dm_count[3];
    // For work items that take turns: four orders, a stack for each item, and this thread's local memory.
    const unsigned short *dm_orders;
    char *dm_stacks;
    __SIZE_TYPE__ dm_stack_size;
    char *dm_local;
    __SIZE_TYPE__ dm_local_bytes, dm_seed;
};

#ifdef __cplusplus
// A constant reference is given a value.
template <class dm_T> struct dm_about<const dm_T &> : dm_about<dm_T> {};
template <class dm_T> struct dm_held { typedef dm_T dm_type; };
template <class dm_T> struct dm_held<const dm_T &> { typedef dm_T dm_type; };
template <class dm_F, class... dm_V> static void dm_apply(dm_F dm_f, void (*)(), void **, dm_V... dm_values) { dm_f(dm_values...); }
template <class dm_F, class dm_A, class... dm_B, class... dm_V>
static void dm_apply(dm_F dm_f, void (*)(dm_A, dm_B...), void **dm_rest, dm_V... dm_values) {
    dm_apply(dm_f, (void (*)(dm_B...))0, dm_rest + 1, dm_values..., *(typename dm_held<dm_A>::dm_type *)*dm_rest);
}
template <class dm_R, class... dm_A> static void dm_call(dm_R (*dm_f)(dm_A...), void **dm_arguments) {
    dm_apply(dm_f, (void (*)(dm_A...))0, dm_arguments);
}
// An exception must not reach the worker's own frames. `noexcept` has the C++ runtime describe it and abort.
#define DM_ONCE(entry, ...) \
    extern "C" { __attribute__((used, retain)) DM_TABLE(entry, __VA_ARGS__); } \
    extern "C" void dm_run_##entry(const dm_launch *dm_l, __SIZE_TYPE__, __SIZE_TYPE__) noexcept { \
        dm_call(&__VA_ARGS__, dm_l->dm_arguments); }
#else
#define DM_RUN(entry) void dm_run_##entry(const struct dm_launch *dm_l, __SIZE_TYPE__ dm_first, __SIZE_TYPE__ dm_end)
#define DM_LOAD(type, at) DM_PASSED(type) dm_argument_##at = *(DM_PASSED(type) *)dm_arguments[at];
#define DM_ONCE(entry, load, call) DM_RUN(entry) { void **dm_arguments = dm_l->dm_arguments; load call; }
#endif

#ifdef DM_ISPC
// What ISPC's `launch` and `sync` call. Tasks run in turn, as they are launched. A handle is a list of allocations.
void *ISPCAlloc(void **dm_handle, long long dm_bytes, int dm_alignment) {
    void **dm_block = __builtin_malloc(sizeof(void *) + dm_alignment + dm_bytes);
    *dm_block = *dm_handle, *dm_handle = dm_block;
    return (void *)(((__UINTPTR_TYPE__)(dm_block + 1) + dm_alignment - 1) & -(__UINTPTR_TYPE__)dm_alignment);
}
void ISPCLaunch(void **dm_handle, void (*dm_task)(void *, int, int, int, int, int, int, int, int, int, int),
                void *dm_data, int dm_x, int dm_y, int dm_z) {
    for (int dm_i = 0, dm_all = dm_x * dm_y * dm_z; dm_i < dm_all; dm_i++)
        dm_task(dm_data, 0, 1, dm_i, dm_all, dm_i % dm_x, dm_i / dm_x % dm_y, dm_i / dm_x / dm_y, dm_x, dm_y, dm_z);
}
void ISPCSync(void *dm_handle) {
    for (void *dm_next; dm_handle; dm_handle = dm_next) dm_next = *(void **)dm_handle, __builtin_free(dm_handle);
}
#endif

#ifdef DM_INDEX
#define DM_EACH_AXIS(statement) for (int dm_axis = 0; dm_axis < 3; dm_axis++) statement

KERNEL void dm_enter_group(const struct dm_launch *dm_l, size_t dm_group) {
    DM_EACH_AXIS({ dm_local_size[dm_axis] = dm_l->dm_size[dm_axis]; dm_group_count[dm_axis] = dm_l->dm_count[dm_axis]; })
    dm_group_id[0] = dm_group % dm_l->dm_count[0];
    dm_group_id[1] = dm_group / dm_l->dm_count[0] % dm_l->dm_count[1];
    dm_group_id[2] = dm_group / dm_l->dm_count[0] / dm_l->dm_count[1];
}

#define DM_SET_ID(axis, id) dm_local_id[axis] = id, dm_global_id[axis] = dm_group_id[axis] * dm_local_size[axis] + id

// A kernel with no barrier and no local memory is a loop. It vectorises when its counter is a signed, positive `int`.
#define DM_LOOP(entry, load, call) DM_RUN(entry) { \
    void **dm_arguments = dm_l->dm_arguments; \
    load \
    for (size_t dm_group = dm_first; dm_group < dm_end; dm_group++) { \
        dm_enter_group(dm_l, dm_group); \
        DM_INDEX dm_from = dm_group_id[0] * dm_local_size[0], dm_to = dm_from + dm_local_size[0]; \
        if (dm_from < 0) __builtin_unreachable(); \
        for (size_t dm_z = 0; dm_z < dm_l->dm_size[2]; dm_z++) for (size_t dm_y = 0; dm_y < dm_l->dm_size[1]; dm_y++) { \
            DM_SET_ID(2, dm_z), DM_SET_ID(1, dm_y); \
            for (DM_INDEX dm_x = dm_from; dm_x < dm_to; dm_x++) { \
                dm_global_id[0] = dm_x, dm_local_id[0] = dm_x - dm_from; \
                call; \
            } \
        } \
    } }
#endif
