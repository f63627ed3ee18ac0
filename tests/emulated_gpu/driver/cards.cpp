// Cards, contexts, streams and events. All work is done at once, so there is nothing to wait for.
#include "cards.h"

#include <pthread.h>

#include <atomic>
#include <cstring>
#include <map>
#include <sstream>
#include <vector>

struct CUctx_st {
    CUdevice device;
    unsigned flags;
    std::atomic<int> users;
};

namespace {

const int MOST_CARDS = 8;
const size_t CONTEXT_BYTES = 64 << 20;

bool started, forked;
std::vector<int> visible;  // device ordinal -> card
CUctx_st contexts[MOST_CARDS];
thread_local CUcontext context_stack[64];
thread_local int depth;

// The driver reads the list up to its first entry that names no card.
std::vector<int> visible_cards() {
    const int count = setting("EMU_CARDS", 1);
    const char *wanted = getenv("CUDA_VISIBLE_DEVICES");
    std::vector<int> cards;
    if (!wanted) {
        for (int card = 0; card < count; card++) cards.push_back(card);
        return cards;
    }
    std::istringstream list(wanted);
    for (int card; list >> card && card >= 0 && card < count; list.ignore()) cards.push_back(card);
    return cards;
}

CUresult require_device(CUdevice device) {
    TRY(require_init());
    return device >= 0 && device < int(visible.size()) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

template <typename Handle>
CUresult new_handle(Handle *handle) {
    static std::atomic<uintptr_t> next{0x10000};
    TRY(require_context());
    *handle = reinterpret_cast<Handle>(next += 16);
    return CUDA_SUCCESS;
}

#define ATTRIBUTE(name, value) {CU_DEVICE_ATTRIBUTE_##name, value}
const std::map<int, int> ATTRIBUTES = {
    ATTRIBUTE(MAX_THREADS_PER_BLOCK, 1024),
    ATTRIBUTE(MAX_BLOCK_DIM_X, 1024),
    ATTRIBUTE(MAX_BLOCK_DIM_Y, 1024),
    ATTRIBUTE(MAX_BLOCK_DIM_Z, 64),
    ATTRIBUTE(MAX_GRID_DIM_X, INT32_MAX),
    ATTRIBUTE(MAX_GRID_DIM_Y, 65535),
    ATTRIBUTE(MAX_GRID_DIM_Z, 65535),
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10),
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 96 << 10),
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 96 << 10),
    ATTRIBUTE(TOTAL_CONSTANT_MEMORY, 64 << 10),
    ATTRIBUTE(WARP_SIZE, 32),
    ATTRIBUTE(MAX_PITCH, INT32_MAX),
    ATTRIBUTE(MAX_REGISTERS_PER_BLOCK, 65536),
    ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536),
    ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR, 2048),
    ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR, 32),
    // Kernels stride by a multiple of this, and a power of two would thrash the CPU's caches.
    ATTRIBUTE(MULTIPROCESSOR_COUNT, 79),
    ATTRIBUTE(CLOCK_RATE, 1500000),
    ATTRIBUTE(MEMORY_CLOCK_RATE, 877000),
    ATTRIBUTE(GLOBAL_MEMORY_BUS_WIDTH, 4096),
    ATTRIBUTE(L2_CACHE_SIZE, 6 << 20),
    ATTRIBUTE(TEXTURE_ALIGNMENT, 512),
    ATTRIBUTE(GPU_OVERLAP, 1),
    ATTRIBUTE(CAN_MAP_HOST_MEMORY, 1),
    ATTRIBUTE(CONCURRENT_KERNELS, 1),
    ATTRIBUTE(ASYNC_ENGINE_COUNT, 2),
    ATTRIBUTE(UNIFIED_ADDRESSING, 1),
};

struct Error {
    CUresult code;
    const char *name, *text;
};
#define ERROR(name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text}
const Error ERRORS[] = {
    ERROR(UNKNOWN, "unknown error"),
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "initialization error"),
    ERROR(NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(INVALID_PTX, "a PTX JIT compilation failed"),
    ERROR(NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device"),
    ERROR(NOT_FOUND, "named symbol not found"),
    ERROR(LAUNCH_FAILED, "unspecified launch failure"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
};

const Error &describe(CUresult code) {
    for (const Error &error : ERRORS)
        if (error.code == code) return error;
    return ERRORS[0];
}

}  // namespace

CUresult require_init() { return started && !forked ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED; }

CUresult require_context() {
    TRY(require_init());
    return depth ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

int current_card() { return visible[context_stack[depth - 1]->device]; }

int capability(int card) { return setting("EMU_CC", 70, card); }

// As with a real driver, the first call that succeeds fixes the cards, and a forked child cannot use them.
CUresult cuInit(unsigned) {
    if (started) return require_init();
    visible = visible_cards();
    if (visible.empty()) return CUDA_ERROR_NO_DEVICE;
    started = true;
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    *version = setting("EMU_DRIVER", 12090);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult code, const char **name) {
    *name = describe(code).name;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult code, const char **text) {
    *text = describe(code).text;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = visible.size();
    return require_init();
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) { return require_device(*device = ordinal); }

// No setting changes the name, so that no report can pass for a real card's.
CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    TRY(require_device(device));
    snprintf(name, size, "Emulated GPU %d", visible[device]);
    return CUDA_SUCCESS;
}

// TensorFlow looks the address up in /sys. Most machines have devices on bus 0, and few on bus fe.
CUresult cuDeviceGetPCIBusId(char *address, int size, CUdevice device) {
    TRY(require_device(device));
    snprintf(address, size, "0000:%s:%02X.0", setting("EMU_NO_NUMA", 0) ? "FE" : "00", visible[device]);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    TRY(require_device(device));
    const int card = visible[device];
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
            *value = capability(card) / 10;
            break;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
            *value = capability(card) % 10;
            break;
        case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
            *value = card + 1;
            break;
        default:
            *value = ATTRIBUTES.count(attribute) ? ATTRIBUTES.at(attribute) : 0;
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice device) {
    TRY(cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    return cuDeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

// The fields of CUdevprop are the first attributes, in their order.
CUresult cuDeviceGetProperties(CUdevprop *properties, CUdevice device) {
    int *fields = reinterpret_cast<int *>(properties);
    for (size_t i = 0; i < sizeof *properties / sizeof *fields; i++)
        TRY(cuDeviceGetAttribute(fields + i, CUdevice_attribute(i + 1), device));
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    TRY(require_device(device));
    *bytes = total_memory(visible[device]);
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice) {
    *can = 0;
    return require_device(device);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    TRY(require_device(device));
    *flags = contexts[device].flags;
    *active = contexts[device].users > 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
    TRY(require_device(device));
    contexts[device].flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    TRY(require_device(device));
    if (!contexts[device].users && free_memory(visible[device]) < CONTEXT_BYTES)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *context = &contexts[device];
    contexts[device].device = device;
    contexts[device].users++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    TRY(require_device(device));
    contexts[device].users--;
    return CUDA_SUCCESS;
}

// Programs built before CUDA 11 call these two by their plain names.
#undef cuDevicePrimaryCtxSetFlags
#undef cuDevicePrimaryCtxRelease
extern "C" {
CUresult cuDevicePrimaryCtxSetFlags(CUdevice, unsigned)
    __attribute__((alias("cuDevicePrimaryCtxSetFlags_v2")));
CUresult cuDevicePrimaryCtxRelease(CUdevice) __attribute__((alias("cuDevicePrimaryCtxRelease_v2")));
}

CUresult cuCtxPushCurrent(CUcontext context) {
    TRY(require_init());
    if (depth == sizeof context_stack / sizeof *context_stack) return CUDA_ERROR_UNKNOWN;
    context_stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    TRY(require_context());
    depth--;
    if (context) *context = context_stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    if (depth) depth--;
    return context ? cuCtxPushCurrent(context) : require_init();
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = depth ? context_stack[depth - 1] : nullptr;
    return require_init();
}

CUresult cuCtxGetDevice(CUdevice *device) {
    TRY(require_context());
    *device = context_stack[depth - 1]->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    *least = *greatest = 0;
    return require_context();
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    note("%s stream", flags & CU_STREAM_NON_BLOCKING ? "non-blocking" : "blocking");
    return new_handle(stream);
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int) {
    return cuStreamCreate(stream, flags);
}

CUresult cuEventCreate(CUevent *event, unsigned) { return new_handle(event); }

CUresult cuEventElapsedTime(float *milliseconds, CUevent, CUevent) {
    *milliseconds = 1;
    return require_init();
}

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void *data, unsigned) {
    callback(stream, CUDA_SUCCESS, data);
    return require_init();
}

CUresult cuLaunchHostFunc(CUstream, CUhostFn callback, void *data) {
    callback(data);
    return require_init();
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus *status) {
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    return require_init();
}

SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuEventQuery)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(cuStreamQuery)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamWaitEvent)
