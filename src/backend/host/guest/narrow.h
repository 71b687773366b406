// A 32-bit processor drops an index's upper half, so an access far past an array could land inside it unseen.
void dm_past_addresses(long long dm_index) __attribute__((noreturn));
static inline __attribute__((always_inline)) int dm_narrow(long long dm_index) {
    if (dm_index != (int)dm_index) dm_past_addresses(dm_index);
    return dm_index;
}
// A constant stays one, since the bracket may belong to a declaration.
#define DM_AT(index) \
    __builtin_choose_expr(sizeof(index + 0) > 4 && !__builtin_constant_p(index), dm_narrow((long long)index), index)
int dm_printf(const char *, ...);
#define printf dm_printf
