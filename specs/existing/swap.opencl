// A host program includes this file as a C++ raw string.
R"(
kernel void swap(global float *x, global float *y) {
    size_t i = get_global_id(0);
    float held = x[i];
    x[i] = y[i];
    y[i] = held;
}
)"
