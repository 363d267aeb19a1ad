// Stands in for the CUDA driver or, with HIP defined, for HIP's. It prints each call, refuses what
// the vendor's documentation forbids, and keeps "device" memory on the heap, at addresses that the
// host cannot use.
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
_Static_assert(PICK(CU_STREAM_NON_BLOCKING, hipStreamNonBlocking) == 1, "");
_Static_assert(PICK(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, hipStreamCaptureModeThreadLocal) == 1, "");
_Static_assert(PICK(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL) == 9,
               "");
_Static_assert(PICK(CU_FUNC_ATTRIBUTE_NUM_REGS, HIP_FUNC_ATTRIBUTE_NUM_REGS) == 4, "");
_Static_assert(PICK(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
                    hipDeviceAttributeMaxThreadsPerMultiProcessor) == PICK(39, 57), "");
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
typedef VENDOR(CUgraph, hipGraph_t, void *) graph;
typedef VENDOR(CUgraphExec, hipGraphExec_t, void *) executable;
typedef VENDOR(CUstreamCaptureMode, hipStreamCaptureMode, int) capture_mode;
typedef VENDOR(CUpointer_attribute, hipPointer_attribute, int) pointer_attribute;
typedef VENDOR(CUfunction_attribute, hipFunction_attribute, int) function_attribute;
typedef VENDOR(CUdevice_attribute, hipDeviceAttribute_t, int) device_attribute;

enum { INVALID = 1, NOT_INITIALIZED = 3, NO_CONTEXT = 201, NOT_FOUND = 500, MOST = 1 << 14 };
#define ON_DEVICE (1ull << 55)
#define REAL(pointer) ((char *)((uintptr_t)(pointer) & ~ON_DEVICE))

// For the test to set and read.
char failing_call[64];
int failing_status, devices = 1, live, count, is_quiet, ordinal_of_memory;
struct {
    char name[16], *data;
    size_t bytes;
} objects[MOST];
// Runs a model's kernel, whose arguments are all of 64 bits.
int (*interpret)(const char *image, const unsigned sizes[6], const int64_t *arguments);

static int is_initialized, has_context = PICK(0, 1);

static void *create(const char *kind, size_t bytes) {
    snprintf(objects[count].name, sizeof objects->name, "%s%d", kind, count);
    objects[count].bytes = bytes;
    live++;
    char *data = memset(aligned_alloc(256, bytes / 256 * 256 + 256), 0xFF, bytes);
    return objects[count++].data = data + (strcmp(kind, "device") ? 0 : ON_DEVICE);
}

static int find(const void *data) {
    for (int i = 0; i < count; i++)
        if ((uintptr_t)data - (uintptr_t)objects[i].data < objects[i].bytes) return i;
    return -1;
}

static const char *name(const void *data) {
    return !data ? "0" : find(data) < 0 ? "host" : objects[find(data)].name;
}

static int fits(const void *data, size_t bytes) {
    int i = find(data);
    return i < 0 ? data == REAL(data) : (char *)data + bytes <= objects[i].data + objects[i].bytes;
}

static status destroy(void *data) {
    if (find(data) < 0 || objects[find(data)].data != data) return INVALID;
    objects[find(data)].bytes = 0;
    live--;
    return 0;
}

// A launch, or a copy if it has no image.
typedef struct work {
    struct work *next;
    const char *image;
    unsigned sizes[6];
    int64_t words[512];
} work;

static void *capturing;
static work *captured, **end_of_captured;

static status perform(const work *each) {
    if (each->image) return interpret(each->image, each->sizes, each->words);
    char *to = (char *)each->words[0], *from = (char *)each->words[1];
    if (!fits(to, each->words[2]) || !fits(from, each->words[2])) return INVALID;
    return memcpy(REAL(to), REAL(from), each->words[2]), 0;
}

static status start(const work *each, void *on) {
    if (!capturing || on != capturing) return perform(each);
    *end_of_captured = memcpy(malloc(sizeof *each), each, sizeof *each);
    end_of_captured = &(*end_of_captured)->next;
    return 0;
}

static status record(const char *call, int is_allowed, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!is_quiet) printf("%s(", call), vprintf(format, arguments), puts(")"), fflush(stdout);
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
status cuGetErrorString(status code, const char **text) {
    return *text = "as the driver puts it", 0;
}
status cuCtxGetCurrent(context *found) { return *found = has_context ? P(&primary) : NULL, 0; }
status cuCtxGetId(context which, unsigned long long *id) {
    return *id = 1, has_context ? 0 : NO_CONTEXT;
}
status cuCtxGetDevice(int *device) { return *device = 0, has_context ? 0 : NO_CONTEXT; }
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
    *(const void **)(*loaded = create("module", sizeof image)) = image;
    return live--, 0; // a GPU program keeps its modules
}

status PICK(cuModuleUnload, hipModuleUnload)(module which) {
    RECORD("%s", name(which));
    return live++, destroy(which);
}

status PICK(cuModuleGetFunction, hipModuleGetFunction)(function *found, module in, const char *id) {
    RECORD("%s, %s", name(in), id);
    return *found = P(in), 0;
}

// With no interpreter, does what scale.mlir's kernel would. It takes
// a memref of rank 1, as five words, and a float.
status PICK(cuLaunchKernel, hipModuleLaunchKernel)(function kernel, unsigned gx, unsigned gy,
                                                   unsigned gz, unsigned bx, unsigned by,
                                                   unsigned bz, unsigned shared, stream on,
                                                   void **parameters, void **extra) {
    if (interpret) {
        RECORD("%ux%ux%u, %ux%ux%u, %s", gx, gy, gz, bx, by, bz, name(on));
        work launch = {NULL, *(const char **)kernel, {gx, gy, gz, bx, by, bz}};
        const char *text = launch.image;
        for (int p = 0; (text = strstr(text + 1, "\t.param ")); p++)
            launch.words[p] = *(int64_t *)parameters[p];
        return start(&launch, on);
    }
    float *data = *(float **)parameters[1], factor = *(float *)parameters[5];
    int64_t size = *(int64_t *)parameters[3];
    RECORD("%ux%ux%u, %ux%ux%u, %u, %s, [%s of %lld, %g], %s", gx, gy, gz, bx, by, bz, shared,
           name(on), name(data), (long long)size, factor, name(extra));
    if (find(data) < 0) return INVALID;
    while (size--) ((float *)REAL(data))[size] *= factor;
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

status PICK(cuMemGetAddressRange_v2, hipMemGetAddressRange)(address *base, size_t *bytes,
                                                            address data) {
    int i = find(P(data));
    return i < 0 ? NOT_FOUND : (*base = (address)objects[i].data, *bytes = objects[i].bytes, 0);
}

#ifdef HIP
status hipMemcpyAsync(void *to, const void *from, size_t bytes, copy_kind kind, stream on) {
    if (kind != 4) return INVALID;
#else
status cuMemcpyAsync(address to, address from, size_t bytes, stream on) {
#endif
    RECORD("%s, %s, %zu, %s", name(P(to)), name(P(from)), bytes, name(on));
    return start(&(work){.words = {(int64_t)to, (int64_t)from, bytes}}, on);
}

status PICK(cuMemsetD16Async, hipMemsetD16Async)(address to, unsigned short x, size_t n,
                                                 stream on) {
    RECORD("%s, %d, %zu, %s", name(P(to)), x, n, name(on));
    return fits(P(to), 2 * n) ? 0 : INVALID;
}

status PICK(cuMemsetD32Async, hipMemsetD32Async)(address to, PICK(unsigned, int) x, size_t n,
                                                 stream on) {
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

status PICK(cuMemHostAlloc, hipHostMalloc)(void **data, size_t bytes, unsigned flags) {
    RECORD("%zu, %u", bytes, flags);
    return *data = create("pinned", bytes), 0;
}

status PICK(cuMemFreeHost, hipHostFree)(void *data) {
    RECORD("%s", name(data));
    return destroy(data);
}

status PICK(cuPointerGetAttribute, hipPointerGetAttribute)(void *answer, pointer_attribute what,
                                                           address data) {
    return what != 9 || find(P(data)) < 0 ? INVALID : (*(int *)answer = ordinal_of_memory, 0);
}

status PICK(cuFuncGetAttribute, hipFuncGetAttribute)(int *answer, function_attribute what,
                                                     function kernel) {
    return what != 4 ? INVALID : (*answer = 40, 0);
}

status PICK(cuDeviceGetAttribute, hipDeviceGetAttribute)(int *answer, device_attribute what,
                                                         int device) {
    return what != PICK(39, 57) ? INVALID : (*answer = 2048, 0);
}

status PICK(cuOccupancyMaxActiveBlocksPerMultiprocessor,
            hipModuleOccupancyMaxActiveBlocksPerMultiprocessor)(int *workgroups, function kernel,
                                                                int threads, size_t bytes) {
    return *workgroups = 1024 / threads, 0;
}

status PICK(cuStreamBeginCapture_v2, hipStreamBeginCapture)(stream which, capture_mode mode) {
    RECORD("%s, %d", name(which), mode);
    return capturing = which, *(end_of_captured = &captured) = NULL, 0;
}

status PICK(cuStreamEndCapture, hipStreamEndCapture)(stream which, graph *made) {
    RECORD("%s", name(which));
    *(work **)(*made = create("graph", sizeof captured)) = captured;
    return capturing = NULL, 0;
}

status PICK(cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags)(executable *made, graph from,
                                                                       unsigned long long flags) {
    RECORD("%s, %llu", name(from), flags);
    return *(work **)(*made = create("replay", sizeof captured)) = *(work **)from, 0;
}

status PICK(cuGraphLaunch, hipGraphLaunch)(executable which, stream on) {
    RECORD("%s, %s", name(which), name(on));
    for (work *each = *(work **)which; each && !refusal; each = each->next) refusal = perform(each);
    return refusal;
}

status PICK(cuGraphDestroy, hipGraphDestroy)(graph which) {
    RECORD("%s", name(which));
    return destroy(which);
}

status PICK(cuGraphExecDestroy, hipGraphExecDestroy)(executable which) {
    RECORD("%s", name(which));
    return destroy(which);
}
