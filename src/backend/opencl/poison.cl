// Lets another thread have this core for a moment. The compiler of PoCL 5 aborts if this is inlined.
__attribute__((noinline)) void dm_pause(void) {
#if defined(DM_MEET) && defined(__x86_64__)
    long time[2] = {0, 10000}, nanosleep = 35;
    __asm__ volatile("syscall" : "+a"(nanosleep) : "D"(time), "S"(0L) : "rcx", "r11", "memory");
#else
    for (volatile int lap = 0; lap < 20000; lap++) {}
#endif
}

kernel void dm_poison(volatile local uint *memory, uint words, volatile global uint *arrivals, uint4 given) {
    uint pattern[3] = {given.x, given.y, given.z};
#ifdef DM_STAY
    // Each group starts at another word of the pattern, so that even one unwritten number takes each of its values.
    uint shift = get_group_id(0), own = get_local_id(0) % words;
#else
    // A processor has too few threads for that, and a verdict would depend on which of them ran a group.
    uint shift = 0;
#endif
    for (uint at = get_local_id(0); at < words; at += get_local_size(0)) memory[at] = pattern[(at + shift) % 3];
#ifdef DM_STAY
    // A GPU would give a finished group's memory to the next one, and leave the rest as it was.
    for (int lap = 0; lap < 2048; lap++) memory[own] = pattern[(own + shift) % 3];
#endif
#ifdef DM_MEET
    // Each of the driver's threads has its own local memory. A group waits for the others, so each thread takes one.
    uint groups = get_num_groups(0), launch = atomic_inc(arrivals) / groups;
    // It spins at first, since the others are seldom far behind, and gives up after about a second.
    for (int lap = 0; lap < 40000 && *arrivals / groups == launch; lap++)
        if (lap >= 20000) dm_pause();
#endif
}
