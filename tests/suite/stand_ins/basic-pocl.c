// Linked to PoCL, this is a second driver with the same platform and another device.
#include <stdlib.h>

__attribute__((constructor)) static void choose_device(void) { setenv("POCL_DEVICES", "basic", 1); }
