// Linked to the real NVRTC, this is one that knows no GPU newer than Ampere.
int nvrtcGetNumSupportedArchs(int *count) {
    *count = 2;
    return 0;
}

int nvrtcGetSupportedArchs(int *list) {
    list[0] = 75, list[1] = 80;
    return 0;
}
