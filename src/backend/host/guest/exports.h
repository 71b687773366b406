// What `driver.c` needs from a kernel's translation unit.
#ifdef __cplusplus
extern "C" {
#endif
void (*dm_entries[])(const struct dm_launch *, __SIZE_TYPE__, __SIZE_TYPE__) = {DM_ENTRIES 0};

#ifdef DM_TURNS
// The C library's thread-local variables lie in the same block as the kernel's, so labels fence the kernel's own.
// Top-level assembly comes before every variable, and a later subsection after them.
__asm__(".pushsection .tbss,\"awT\",%nobits\n.globl dm_local_start, dm_local_end\n"
        "dm_local_start:\n.subsection 1\ndm_local_end:\n.popsection");
extern __thread char dm_local_start[], dm_local_end[];
#endif

// Gives the launch this thread's local memory. Returns whether work items take turns, and so need stacks.
int dm_find_local_memory(struct dm_launch *dm_l) {
#ifdef DM_TURNS
    dm_l->dm_local = dm_local_start;
    dm_l->dm_local_bytes = (__UINTPTR_TYPE__)dm_local_end - (__UINTPTR_TYPE__)dm_local_start;
#endif
    return dm_l->dm_local != 0;
}
#ifdef __cplusplus
}
#endif
