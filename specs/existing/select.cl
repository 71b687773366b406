// Keeps the values that reach a threshold, in whatever order the work items arrive.
kernel void select_from(uint n, int threshold, global const int *x, global int *out, volatile global uint *used) {
    size_t i = get_global_id(0);
    if (i < n && x[i] >= threshold) out[atomic_inc(used)] = x[i];
}
