// The CUDA and HIP drivers, opened when first needed. Their calls differ in little but name.
#pragma once
#include <dlfcn.h>
#include <pthread.h>

#include "context.h"

// The field; CUDA's name; HIP's name; the parameters. Each returns 0 on success.
#define DRIVER_CALLS(X)                                                                            \
    X(init, "cuInit", "hipInit", unsigned flags)                                                   \
    X(count_devices, "cuDeviceGetCount", "hipGetDeviceCount", int *count)                          \
    X(load_module, "cuModuleLoadData", "hipModuleLoadData", void **module, const void *image)      \
    X(get_function, "cuModuleGetFunction", "hipModuleGetFunction", void **function, void *module,  \
      const char *name)                                                                            \
    X(launch, "cuLaunchKernel", "hipModuleLaunchKernel", void *function, unsigned, unsigned,       \
      unsigned, unsigned, unsigned, unsigned, unsigned shared_bytes, void *stream,                 \
      void **parameters, void **extra)                                                             \
    X(allocate, "cuMemAlloc_v2", "hipMalloc", void **data, size_t bytes)                           \
    X(allocate_managed, "cuMemAllocManaged", "hipMallocManaged", void **data, size_t bytes,        \
      unsigned flags)                                                                              \
    X(free, "cuMemFree_v2", "hipFree", void *data)                                                 \
    X(find_allocation, "cuMemGetAddressRange_v2", "hipMemGetAddressRange", void **base,            \
      size_t *bytes, void *data)                                                                   \
    X(fill16, "cuMemsetD16Async", "hipMemsetD16Async", void *data, unsigned short value,           \
      size_t count, void *stream)                                                                  \
    X(fill32, "cuMemsetD32Async", "hipMemsetD32Async", void *data, unsigned value, size_t count,   \
      void *stream)                                                                                \
    X(create_stream, "cuStreamCreate", "hipStreamCreateWithFlags", void **stream, unsigned flags)  \
    X(destroy_stream, "cuStreamDestroy_v2", "hipStreamDestroy", void *stream)                      \
    X(finish_stream, "cuStreamSynchronize", "hipStreamSynchronize", void *stream)                  \
    X(wait_event, "cuStreamWaitEvent", "hipStreamWaitEvent", void *stream, void *event,            \
      unsigned flags)                                                                              \
    X(create_event, "cuEventCreate", "hipEventCreateWithFlags", void **event, unsigned flags)      \
    X(destroy_event, "cuEventDestroy_v2", "hipEventDestroy", void *event)                          \
    X(record_event, "cuEventRecord", "hipEventRecord", void *event, void *stream)                  \
    X(finish_event, "cuEventSynchronize", "hipEventSynchronize", void *event)                      \
    X(time_events, "cuEventElapsedTime", "hipEventElapsedTime", float *milliseconds, void *start,  \
      void *end)                                                                                   \
    X(unload_module, "cuModuleUnload", "hipModuleUnload", void *module)                            \
    X(allocate_pinned, "cuMemHostAlloc", "hipHostMalloc", void **data, size_t bytes, unsigned)     \
    X(free_pinned, "cuMemFreeHost", "hipHostFree", void *data)                                     \
    X(describe_pointer, "cuPointerGetAttribute", "hipPointerGetAttribute", void *answer,           \
      unsigned attribute, void *data)                                                              \
    X(describe_function, "cuFuncGetAttribute", "hipFuncGetAttribute", int *answer,                 \
      unsigned attribute, void *function)                                                          \
    X(describe_device, "cuDeviceGetAttribute", "hipDeviceGetAttribute", int *answer,               \
      unsigned attribute, int device)                                                              \
    X(count_resident, "cuOccupancyMaxActiveBlocksPerMultiprocessor",                               \
      "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor", int *workgroups, void *function,       \
      int threads, size_t shared_bytes)                                                            \
    X(begin_capture, "cuStreamBeginCapture_v2", "hipStreamBeginCapture", void *stream,             \
      unsigned mode)                                                                               \
    X(end_capture, "cuStreamEndCapture", "hipStreamEndCapture", void *stream, void **graph)        \
    X(instantiate, "cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags",                  \
      void **executable, void *graph, unsigned long long flags)                                    \
    X(launch_graph, "cuGraphLaunch", "hipGraphLaunch", void *executable, void *stream)             \
    X(destroy_graph, "cuGraphDestroy", "hipGraphDestroy", void *graph)                             \
    X(destroy_executable, "cuGraphExecDestroy", "hipGraphExecDestroy", void *executable)           \
    OWN_CALLS(X)

#ifdef OCC_CUDA
#define DRIVER "CUDA"
#define NAME(cuda, hip) cuda
#define OWN_CALLS(X)                                                                               \
    X(copy, "cuMemcpyAsync", , void *to, const void *from, size_t bytes, void *stream)             \
    X(get_device, "cuDeviceGet", , int *device, int ordinal)                                       \
    X(retain_context, "cuDevicePrimaryCtxRetain", , void **context, int device)                    \
    X(get_context, "cuCtxGetCurrent", , void **context)                                            \
    X(get_ordinal, "cuCtxGetDevice", , int *device)                                                \
    X(set_context, "cuCtxSetCurrent", , void *context)                                             \
    X(identify_context, "cuCtxGetId", , void *context, unsigned long long *id)                     \
    X(describe, "cuGetErrorString", , int status, const char **text)
static const char *const LIBRARIES[] = {"libcuda.so.1"};
#else
#define DRIVER "HIP"
#define NAME(cuda, hip) hip
#define OWN_CALLS(X)                                                                               \
    X(copy, , "hipMemcpyAsync", void *to, const void *from, size_t bytes, int kind, void *stream)  \
    X(get_device, , "hipGetDevice", int *device)                                                   \
    X(set_device, , "hipSetDevice", int device)
static const char *const LIBRARIES[] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"};
#endif

enum { DRIVER_OUT_OF_MEMORY = 2, ATTACH_GLOBAL = 1, HIP_COPY_ANY_WAY = 4 };

#define AS_FIELD(field, cuda, hip, ...)                                                            \
    struct {                                                                                       \
        int (*call)(__VA_ARGS__);                                                                  \
        const char *name;                                                                          \
    } field;
static struct {
    DRIVER_CALLS(AS_FIELD)
    void *library;
    char fault[MESSAGE_BYTES]; // why it could not be opened
} driver;

static const char *describe_status(int status) {
    const char *text = NULL;
#ifdef OCC_CUDA
    driver.describe.call(status, &text);
#else
    const char *(*describe)(int) = dlsym(driver.library, "hipGetErrorString");
    if (describe) text = describe(status);
#endif
    return text ? text : "unknown error";
}

static void check(occ_context *context, int status, const char *call) {
    if (status)
        FAIL(context, status == DRIVER_OUT_OF_MEMORY ? OCC_OUT_OF_MEMORY : OCC_CHECK_FAILED,
             "%s failed with error %d: %s", call, status, describe_status(status));
}

#define CALL(context, field, ...) check(context, driver.field.call(__VA_ARGS__), driver.field.name)

static void open_driver(void) {
    for (size_t i = 0; !driver.library && i < sizeof LIBRARIES / sizeof *LIBRARIES; i++)
        driver.library = dlopen(LIBRARIES[i], RTLD_NOW);
    if (!driver.library) return append(driver.fault, "no " DRIVER " driver: %s", dlerror());
#define FIND(field, cuda, hip, ...)                                                                \
    driver.field.name = NAME(cuda, hip);                                                           \
    if (!(driver.field.call = dlsym(driver.library, driver.field.name)))                           \
        return append(driver.fault, "the " DRIVER " driver is too old: it has no %s",              \
                      driver.field.name);
    DRIVER_CALLS(FIND)
    int devices = 0, status = driver.init.call(0);
    if (!status) status = driver.count_devices.call(&devices);
    if (status) append(driver.fault, "no " DRIVER " device: %s", describe_status(status));
    else if (!devices) append(driver.fault, "no " DRIVER " device: the driver reports none");
}

static void select_device(occ_context *context, int ordinal) {
#ifdef OCC_CUDA
    // Never released: like the CUDA runtime, we keep a primary context until the process ends.
    int device;
    void *primary;
    CALL(context, get_device, &device, ordinal);
    CALL(context, retain_context, &primary, device);
    CALL(context, set_context, primary);
#else
    CALL(context, set_device, ordinal);
#endif
}

// Works where the caller does, so that the two can share memory; by default on device 0.
static void use_driver(occ_context *context) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_driver);
    if (driver.fault[0]) FAIL(context, OCC_CHECK_FAILED, "%s", driver.fault);
#ifdef OCC_CUDA
    void *current;
    CALL(context, get_context, &current);
    if (!current) select_device(context, 0);
#endif
}

// Tells apart the places that each need their own copy of a module.
static unsigned long long current_place(occ_context *context) {
#ifdef OCC_CUDA
    unsigned long long id;
    CALL(context, identify_context, NULL, &id);
#else
    int id;
    CALL(context, get_device, &id);
#endif
    return id;
}

static int start_copy(void *to, const void *from, size_t bytes, void *stream) {
#ifdef OCC_CUDA
    return driver.copy.call(to, from, bytes, stream);
#else
    return driver.copy.call(to, from, bytes, HIP_COPY_ANY_WAY, stream);
#endif
}

static bool is_on_device(void *data) {
    void *base;
    size_t bytes;
    return !driver.find_allocation.call(&base, &bytes, data);
}
