// Stands in for the CUDA driver or, with HIP defined, for HIP's. It prints each call, refuses what
// the vendor's documentation forbids, and keeps "device" memory on the heap.
//
// With VENDOR_HEADER defined, the compiler holds these definitions to the vendor's declarations.
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef HIP
#define PICK(cuda, hip) hip
#else
#define PICK(cuda, hip) cuda
#endif

#ifdef VENDOR_HEADER
#include VENDOR_HEADER
#define VENDOR(cuda, hip, otherwise) PICK(cuda, hip)
_Static_assert(PICK(CUDA_ERROR_OUT_OF_MEMORY, hipErrorOutOfMemory) == 2, "");
_Static_assert(PICK(CUDA_ERROR_NO_DEVICE, hipErrorNoDevice) == 100, "");
_Static_assert(PICK(CU_MEM_ATTACH_GLOBAL, hipMemAttachGlobal) == 1, "");
_Static_assert(PICK(CU_STREAM_DEFAULT, hipStreamDefault) == 0, "");
_Static_assert(PICK(4, hipMemcpyDefault) == 4, "");
#undef cuEventElapsedTime // CUDA 12.8 added a second version, which older drivers lack
#else
#define VENDOR(cuda, hip, otherwise) otherwise
#endif

typedef VENDOR(CUresult, hipError_t, int) status;
typedef VENDOR(CUdeviceptr, hipDeviceptr_t, void *) address;
typedef VENDOR(CUstream, hipStream_t, void *) stream;
typedef VENDOR(CUevent, hipEvent_t, void *) event;
typedef VENDOR(CUmodule, hipModule_t, void *) module;
typedef VENDOR(CUfunction, hipFunction_t, void *) function;
typedef VENDOR(CUcontext, void *, void *) context;
typedef VENDOR(int, hipMemcpyKind, int) copy_kind;

enum { INVALID = 1, NOT_INITIALIZED = 3, NO_CONTEXT = 201, NOT_FOUND = 500, MOST = 64 };

// For the test to set and read.
char failing_call[64];
int failing_status, devices = 1, live;

static int is_initialized, has_context = PICK(0, 1), count;
static struct {
    char name[16], *data;
    size_t bytes;
} objects[MOST];

static void *create(const char *kind, size_t bytes) {
    snprintf(objects[count].name, sizeof objects->name, "%s%d", kind, count);
    objects[count].bytes = bytes;
    live++;
    return objects[count++].data = calloc(1, bytes);
}

static int find(const void *data) {
    for (int i = 0; i < count; i++)
        if (objects[i].data == data) return i;
    return -1;
}

static const char *name(const void *data) {
    return !data ? "0" : find(data) < 0 ? "host" : objects[find(data)].name;
}

static int fits(const void *data, size_t bytes) {
    return find(data) < 0 || bytes <= objects[find(data)].bytes;
}

static status destroy(void *data) {
    if (find(data) < 0) return INVALID;
    objects[find(data)].data = (char *)-1;
    live--;
    return 0;
}

static status record(const char *call, int is_allowed, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("%s(", call), vprintf(format, arguments), puts(")"), fflush(stdout);
    va_end(arguments);
    if (!strcmp(call, failing_call)) return failing_status;
    return !is_initialized ? NOT_INITIALIZED : is_allowed ? 0 : NO_CONTEXT;
}

#define RECORD_ANYWHERE(is_allowed, ...)                                                           \
    status refusal = record(__func__, is_allowed, __VA_ARGS__);                                    \
    if (refusal) return refusal
#define RECORD(...) RECORD_ANYWHERE(has_context, __VA_ARGS__)
#define P(pointer) ((void *)(pointer))

status PICK(cuInit, hipInit)(unsigned flags) {
    is_initialized = 1;
    RECORD_ANYWHERE(1, "%u", flags);
    return flags ? INVALID : 0;
}

status PICK(cuDeviceGetCount, hipGetDeviceCount)(int *found) {
    RECORD_ANYWHERE(1, "");
    return *found = devices, 0;
}

#ifdef HIP
status hipGetDevice(int *device) { return *device = 0, 0; }
status hipSetDevice(int device) { return device ? INVALID : 0; }
const char *hipGetErrorString(status code) { return "as the driver puts it"; }
#else
static char primary;
status cuGetErrorString(status code, const char **text) { return *text = "as the driver puts it", 0; }
status cuCtxGetCurrent(context *found) { return *found = has_context ? P(&primary) : NULL, 0; }
status cuCtxGetId(context which, unsigned long long *id) { return *id = 1, has_context ? 0 : NO_CONTEXT; }
status cuDeviceGet(int *device, int ordinal) { return *device = 40 + ordinal, 0; }

status cuDevicePrimaryCtxRetain(context *found, int device) {
    RECORD_ANYWHERE(1, "device%d", device - 40);
    return *found = P(&primary), 0;
}

status cuCtxSetCurrent(context which) {
    RECORD_ANYWHERE(1, "%s", which == P(&primary) ? "primary" : "?");
    return has_context = which == P(&primary), 0;
}
#endif

// PTX must end in a NUL, and a code object is an ELF file.
status PICK(cuModuleLoadData, hipModuleLoadData)(module *loaded, const void *image) {
    int is_ptx = memcmp(image, "\177ELF", 4) && strstr(image, ".entry") && strrchr(image, '}');
    RECORD("%s", is_ptx ? "ptx" : memcmp(image, "\177ELF", 4) ? "?" : "elf");
    return *loaded = create("module", 1), live--, 0;
}

status PICK(cuModuleGetFunction, hipModuleGetFunction)(function *found, module in, const char *id) {
    RECORD("%s, %s", name(in), id);
    return *found = P(in), 0;
}

// Does what the test's kernel would. It takes a memref of rank 1, as five words, and a float.
status PICK(cuLaunchKernel, hipModuleLaunchKernel)(function kernel, unsigned gx, unsigned gy,
                                                   unsigned gz, unsigned bx, unsigned by,
                                                   unsigned bz, unsigned shared, stream on,
                                                   void **parameters, void **extra) {
    float *data = *(float **)parameters[1], factor = *(float *)parameters[5];
    int64_t size = *(int64_t *)parameters[3];
    RECORD("%ux%ux%u, %ux%ux%u, %u, %s, [%s of %lld, %g], %s", gx, gy, gz, bx, by, bz, shared,
           name(on), name(data), (long long)size, factor, name(extra));
    if (find(data) < 0) return INVALID;
    while (size--) data[size] *= factor;
    return 0;
}

status PICK(cuMemAlloc_v2, hipMalloc)(address *data, size_t bytes) {
    RECORD("%zu", bytes);
    return bytes ? *data = (address)create("device", bytes), 0 : INVALID;
}

status PICK(cuMemAllocManaged, hipMallocManaged)(address *data, size_t bytes, unsigned flags) {
    RECORD("%zu, %u", bytes, flags);
    return *data = (address)create("managed", bytes), 0;
}

status PICK(cuMemFree_v2, hipFree)(address data) {
    RECORD("%s", name(P(data)));
    return destroy(P(data));
}

status PICK(cuMemGetAddressRange_v2, hipMemGetAddressRange)(address *base, size_t *bytes, address data) {
    return find(P(data)) < 0 ? NOT_FOUND : (*base = data, *bytes = objects[find(P(data))].bytes, 0);
}

#ifdef HIP
status hipMemcpyAsync(void *to, const void *from, size_t bytes, copy_kind kind, stream on) {
    if (kind != 4) return INVALID;
#else
status cuMemcpyAsync(address to, address from, size_t bytes, stream on) {
#endif
    RECORD("%s, %s, %zu, %s", name(P(to)), name(P(from)), bytes, name(on));
    return fits(P(to), bytes) && fits(P(from), bytes) ? memcpy(P(to), P(from), bytes), 0 : INVALID;
}

status PICK(cuMemsetD16Async, hipMemsetD16Async)(address to, unsigned short x, size_t n, stream on) {
    RECORD("%s, %d, %zu, %s", name(P(to)), x, n, name(on));
    return fits(P(to), 2 * n) ? 0 : INVALID;
}

status PICK(cuMemsetD32Async, hipMemsetD32Async)(address to, PICK(unsigned, int) x, size_t n, stream on) {
    RECORD("%s, %d, %zu, %s", name(P(to)), (int)x, n, name(on));
    return fits(P(to), 4 * n) ? 0 : INVALID;
}

status PICK(cuStreamCreate, hipStreamCreateWithFlags)(stream *made, unsigned flags) {
    RECORD("%u", flags);
    return *made = create("stream", 1), 0;
}

status PICK(cuStreamDestroy_v2, hipStreamDestroy)(stream which) {
    RECORD("%s", name(which));
    return destroy(which);
}

status PICK(cuStreamSynchronize, hipStreamSynchronize)(stream which) {
    RECORD("%s", name(which));
    return 0;
}

status PICK(cuStreamWaitEvent, hipStreamWaitEvent)(stream which, event what, unsigned flags) {
    RECORD("%s, %s, %u", name(which), name(what), flags);
    return 0;
}

status PICK(cuEventCreate, hipEventCreateWithFlags)(event *made, unsigned flags) {
    RECORD("%u", flags);
    return *made = create("event", 1), 0;
}

status PICK(cuEventDestroy_v2, hipEventDestroy)(event which) {
    RECORD("%s", name(which));
    return destroy(which);
}

status PICK(cuEventRecord, hipEventRecord)(event which, stream on) {
    RECORD("%s, %s", name(which), name(on));
    return 0;
}

status PICK(cuEventSynchronize, hipEventSynchronize)(event which) {
    RECORD("%s", name(which));
    return 0;
}

status PICK(cuEventElapsedTime, hipEventElapsedTime)(float *milliseconds, event start, event end) {
    RECORD("%s, %s", name(start), name(end));
    return *milliseconds = 1.5f, 0;
}
