// Work items that take turns between barriers, each on a stack of its own, in an order that keeps changing.

// Saves the callee-saved registers and the stack pointer in `*from`, and resumes `*to`.
void dm_switch(void **dm_from, void **dm_to) __attribute__((visibility("hidden")));
#define DM_SWITCH(body) __asm__(".pushsection .text\n.p2align 4\ndm_switch:\n" body "\n.popsection");
#if defined(__x86_64__)
enum { DM_FRAME_WORDS = 8, DM_RETURN_WORD = 6 };
DM_SWITCH("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi); mov (%rsi), %rsp\n"
          "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; pop %rcx; jmp *%rcx")
#elif defined(__aarch64__)
enum { DM_FRAME_WORDS = 20, DM_RETURN_WORD = 11 };
#define DM_SAVED(op) op " x19, x20, [sp]\n" op " x21, x22, [sp, 16]\n" op " x23, x24, [sp, 32]\n" op " x25, x26, [sp, 48]\n" \
    op " x27, x28, [sp, 64]\n" op " x29, x30, [sp, 80]\n" op " d8, d9, [sp, 96]\n" op " d10, d11, [sp, 112]\n" \
    op " d12, d13, [sp, 128]\n" op " d14, d15, [sp, 144]\n"
DM_SWITCH("sub sp, sp, 160\n" DM_SAVED("stp") "mov x2, sp\nstr x2, [x0]\nldr x2, [x1]\nmov sp, x2\n" DM_SAVED("ldp") "add sp, sp, 160\nret")
#elif defined(__riscv) && __riscv_flen == 64
enum { DM_FRAME_WORDS = 208 / sizeof(void *), DM_RETURN_WORD = 0 };
#if __riscv_xlen == 64
#define DM_WORD "d"
#else
#define DM_WORD "w"
#endif
#define DM_SAVED(op) op DM_WORD " ra, 0(sp)\n.irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" \
    op DM_WORD " s\\n, 8+8*\\n(sp)\nf" op "d fs\\n, 104+8*\\n(sp)\n.endr\n"
DM_SWITCH("addi sp, sp, -208\n" DM_SAVED("s") "s" DM_WORD " sp, 0(a0)\nl" DM_WORD " sp, 0(a1)\n" DM_SAVED("l") "addi sp, sp, 208\nret")
#else
#error "barriers on the host need an x86-64, AArch64 or RISC-V processor"
#endif

// What `-fsanitize=bounds` calls. `worker/findings.rs` knows these words.
struct dm_place { const char *dm_file; unsigned dm_line; };
void __ubsan_handle_out_of_bounds_abort(void *dm_data, void *dm_index) {
    const struct dm_place *dm_at = dm_data;
    printf("\nAn index is outside a local or private array: %d, at %s:%u\n", (int)(size_t)dm_index, dm_at->dm_file, dm_at->dm_line);
    __builtin_trap();
}

enum { DM_MAX_GROUP = 1024, DM_ORDERS = 4 };
// Each barrier in the source has a number, from 0.
enum { DM_NO_BARRIER = -1, DM_KERNELS_END = -2 };

struct dm_turns {
    const struct dm_launch *dm_l;
    const unsigned short *dm_order;
    size_t dm_items, dm_running, dm_turn, dm_phase, dm_current;
    void *dm_home;
    // Where the first item of this phase stopped. All others must stop there too.
    int dm_stop;
    const char *dm_stop_place;
    // Null once the item has returned.
    void *dm_paused[DM_MAX_GROUP];
    unsigned short dm_ids[DM_MAX_GROUP][4];
};
static __thread struct dm_turns *dm_turns;

// An address within this thread's local memory.
void *dm_local_memory(void) { return &dm_turns; }

#define DM_UNCHECKED __attribute__((no_sanitize("bounds")))

DM_UNCHECKED KERNEL void dm_next_turn(struct dm_turns *dm_t, void **dm_from) {
    do {
        if (++dm_t->dm_turn >= dm_t->dm_items) {
            dm_t->dm_turn = 0, dm_t->dm_stop = DM_NO_BARRIER;
            dm_t->dm_order = dm_t->dm_l->dm_orders + dm_t->dm_phase++ % DM_ORDERS * dm_t->dm_items;
        }
        dm_t->dm_current = dm_t->dm_order[dm_t->dm_turn];
    } while (!dm_t->dm_paused[dm_t->dm_current]);
    dm_switch(dm_from, &dm_t->dm_paused[dm_t->dm_current]);
}

DM_UNCHECKED KERNEL void dm_enter_item(const struct dm_turns *dm_t) {
    const unsigned short *dm_id = dm_t->dm_ids[dm_t->dm_current];
    DM_SET_ID(0, dm_id[0]), DM_SET_ID(1, dm_id[1]), DM_SET_ID(2, dm_id[2]);
}

// `worker/findings.rs` knows these words.
__attribute__((cold, noinline)) static void dm_diverge(const char *dm_one, const char *dm_other) {
    printf("\nA group diverges at a barrier: some work items reach %s, and others %s\n", dm_one, dm_other);
    __builtin_trap();
}

KERNEL void dm_arrive(struct dm_turns *dm_t, int dm_stop, const char *dm_place) {
    if (__builtin_expect(dm_t->dm_stop == dm_stop, 1)) return;
    if (dm_t->dm_stop != DM_NO_BARRIER) dm_diverge(dm_t->dm_stop_place, dm_place);
    dm_t->dm_stop = dm_stop, dm_t->dm_stop_place = dm_place;
}

DM_UNCHECKED KERNEL void dm_barrier(int dm_number, const char *dm_place) {
    struct dm_turns *dm_t = dm_turns;
    dm_arrive(dm_t, dm_number, dm_place);
    dm_next_turn(dm_t, &dm_t->dm_paused[dm_t->dm_current]);
    dm_enter_item(dm_t);
}

DM_UNCHECKED KERNEL void dm_leave_item(struct dm_turns *dm_t) {
    void *dm_discarded;
    dm_arrive(dm_t, DM_KERNELS_END, "the kernel's end");
    dm_t->dm_paused[dm_t->dm_current] = 0;
    if (--dm_t->dm_running == 0) dm_switch(&dm_discarded, &dm_t->dm_home);
    dm_next_turn(dm_t, &dm_discarded);
}

// Each group starts at another word of the pattern, so that even one unwritten number takes each of its values.
DM_UNCHECKED static void dm_poison(char *dm_memory, size_t dm_bytes, size_t dm_group) {
    static const uint dm_words[] = {DM_POISON, DM_POISON};
    size_t dm_done = dm_bytes < 12 ? dm_bytes : 12;
    __builtin_memcpy(dm_memory, dm_words + dm_group % 3, dm_done);
    for (; dm_done < dm_bytes; dm_done *= 2)
        __builtin_memcpy(dm_memory + dm_done, dm_memory, 2 * dm_done < dm_bytes ? dm_done : dm_bytes - dm_done);
}

DM_UNCHECKED __attribute__((optimize("O1"))) static void dm_take_turns(const struct dm_launch *dm_l, size_t dm_first, size_t dm_end, void (*dm_item)(void)) {
    struct dm_turns dm_t;
    dm_t.dm_l = dm_l, dm_t.dm_items = 0;
    for (size_t dm_z = 0; dm_z < dm_l->dm_size[2]; dm_z++)
        for (size_t dm_y = 0; dm_y < dm_l->dm_size[1]; dm_y++)
            for (size_t dm_x = 0; dm_x < dm_l->dm_size[0]; dm_x++) {
                unsigned short *dm_id = dm_t.dm_ids[dm_t.dm_items++];
                dm_id[0] = dm_x, dm_id[1] = dm_y, dm_id[2] = dm_z;
            }
    for (size_t dm_group = dm_first; dm_group < dm_end; dm_group++) {
        dm_poison(dm_l->dm_local, dm_l->dm_local_bytes, dm_l->dm_seed + dm_group);
        __asm__ volatile("" ::: "memory");
        dm_turns = &dm_t;
        dm_enter_group(dm_l, dm_group);
        for (size_t dm_at = 0; dm_at < dm_t.dm_items; dm_at++) {
            // Staggered, or the tops of all stacks would fall in the same cache sets.
            void **dm_frame = (void **)(dm_l->dm_stacks + (dm_at + 1) * dm_l->dm_stack_size - dm_at * 192 % 4096) - DM_FRAME_WORDS;
            dm_frame[DM_RETURN_WORD] = (void *)dm_item;
            dm_t.dm_paused[dm_at] = dm_frame;
        }
        dm_t.dm_running = dm_t.dm_turn = dm_t.dm_items, dm_t.dm_phase = dm_l->dm_seed + dm_group;
        dm_next_turn(&dm_t, &dm_t.dm_home);
    }
}

#define DM_TURNS(entry, load, call) \
    static void dm_item_##entry(void) { \
        struct dm_turns *dm_t = dm_turns; \
        void **dm_arguments = dm_t->dm_l->dm_arguments; \
        load \
        dm_enter_item(dm_t); \
        call; \
        dm_leave_item(dm_t); \
    } \
    DM_RUN(entry) { dm_take_turns(dm_l, dm_first, dm_end, dm_item_##entry); }
