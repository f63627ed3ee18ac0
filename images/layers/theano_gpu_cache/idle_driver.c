/* A driver with one card of compute 6.0 that runs no kernel. It lets Theano compile during the build,
 * and is not in the image. */
#include <stdlib.h>
#include <string.h>

enum { NOT_SUPPORTED = 801 };
enum { WARP_SIZE = 10, UNIFIED_ADDRESSING = 41, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };

static int answer(int *target, int value) { return *target = value, 0; }
static int handle(size_t *target) { return *target = 1, 0; }

int cuDriverGetVersion(int *version) { return answer(version, 99000); }
/* NVRTC 12 asks for the driver's own cache, and crashes unless it gets a table or an error. */
int cuGetExportTable(void) { return NOT_SUPPORTED; }
int cuDeviceGetCount(int *count) { return answer(count, 1); }
int cuDeviceGet(int *device) { return answer(device, 0); }
int cuCtxGetDevice(int *device) { return answer(device, 0); }
int cuDeviceGetName(char *name) { return strcpy(name, "idle"), 0; }
int cuDeviceGetPCIBusId(char *address) { return strcpy(address, "0000:00:00.0"), 0; }
int cuDevicePrimaryCtxGetState(int device, int *flags, int *active) { return *flags = *active = 0; }
int cuDevicePrimaryCtxRetain(size_t *context) { return handle(context); }
int cuStreamCreate(size_t *stream) { return handle(stream); }
int cuEventCreate(size_t *event) { return handle(event); }
int cuModuleLoadData(size_t *module) { return handle(module); }
int cuModuleGetFunction(size_t *function) { return handle(function); }
int cuFuncGetAttribute(int *value) { return answer(value, 1024); }
int cuLinkComplete(void *state, const char **code, size_t *size) { return *code = "", *size = 1, 0; }
int cuMemGetInfo_v2(size_t *unused, size_t *total) { return *unused = *total = 1 << 30, 0; }

/* Memory must hold its values, or Theano would take all constants for equal, and compile other graphs. */
int cuMemAlloc_v2(void **memory, size_t size) { return posix_memalign(memory, 512, size); }
int cuMemAllocHost_v2(void **memory, size_t size) { return !(*memory = calloc(size, 1)); }
int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t size) { return memmove(to, from, size), 0; }
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t size) { return memmove(to, from, size), 0; }
int cuMemcpyDtoDAsync_v2(void *to, void *from, size_t size) { return memmove(to, from, size), 0; }
int cuMemsetD8Async(void *to, unsigned char value, size_t size) { return memset(to, value, size), 0; }

int cuDeviceGetAttribute(int *value, int which) {
    if (which == UNIFIED_ADDRESSING) return answer(value, 1);
    if (which == CAPABILITY_MAJOR) return answer(value, 6);
    if (which == CAPABILITY_MINOR) return answer(value, 0);
    return answer(value, which == WARP_SIZE ? 32 : 1 << 16);
}
