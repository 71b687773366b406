// Stands in for the OpenCL loader, and makes a real device report its limits as AMD's driver does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

enum { MAX_WORK_GROUP_SIZE = 0x1004, EXTENSIONS = 0x1030, MAX_WORK_GROUP_SIZE_AMD = 0x4031 };

static int answer(const void *bytes, size_t size, void *value, size_t *size_out) {
    if (value) memcpy(value, bytes, size);
    if (size_out) *size_out = size;
    return 0;
}

int clGetDeviceInfo(void *device, unsigned name, size_t room, void *value, size_t *size_out) {
    static const char extensions[] = "cl_amd_device_attribute_query";
    static const size_t preferred = 256, most = 1024;
    if (name == EXTENSIONS) return answer(extensions, sizeof extensions, value, size_out);
    if (name == MAX_WORK_GROUP_SIZE) return answer(&preferred, sizeof preferred, value, size_out);
    if (name == MAX_WORK_GROUP_SIZE_AMD) return answer(&most, sizeof most, value, size_out);
    __typeof__(clGetDeviceInfo) *real = dlsym(RTLD_NEXT, "clGetDeviceInfo");
    return real(device, name, room, value, size_out);
}
