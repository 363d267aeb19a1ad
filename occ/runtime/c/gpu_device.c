// The calls that MLIR's host code makes, on a real device. Compiled with or without OCC_CUDA.
#define _GNU_SOURCE
#include "gpu_driver.h"
#include "gpu_run.h"

#define ASK(...) CALL(current_run()->context, __VA_ARGS__)

enum {
    ON_HOST,
    ON_DEVICE,
    ON_BOTH
}; // who touches an argument, as occ/codegen/gpu/entry.py numbers it

typedef struct loaded_module {
    struct loaded_module *next;
    unsigned long long place;
    void *handle;
} loaded_module;

typedef struct {
    const void *image;
    _Atomic(loaded_module *) loaded;
} module;

// These three run as the library is loaded and unloaded, when there may be no driver, or no longer.
void *mgpuModuleLoad(const void *image, size_t bytes) {
    module *self = calloc(1, sizeof *self);
    if (self) self->image = image;
    return self;
}

void *mgpuModuleLoadJIT(const void *image, int level, size_t bytes) {
    return mgpuModuleLoad(image, bytes);
}

void mgpuModuleUnload(module *self) {
    for (loaded_module *each = self ? self->loaded : NULL, *next; each; each = next) {
        next = each->next;
        free(each);
    }
    free(self);
}

void *mgpuModuleGetFunction(module *self, const char *name) {
    if (!self) STOP(OCC_OUT_OF_MEMORY, "out of memory");
    unsigned long long place = current_place(current_run()->context);
    loaded_module *found = self->loaded;
    while (found && found->place != place) found = found->next;
    if (!found) {
        found = occ_gpu_malloc(sizeof *found);
        *found = (loaded_module){self->loaded, place};
        ASK(load_module, &found->handle, self->image);
        let_go(found);
        while (!atomic_compare_exchange_weak(&self->loaded, &found->next, found)) continue;
    }
    void *function;
    ASK(get_function, &function, found->handle, name);
    return function;
}

void mgpuLaunchKernel(void *function, int64_t grid_x, int64_t grid_y, int64_t grid_z,
                      int64_t block_x, int64_t block_y, int64_t block_z, int32_t shared_bytes,
                      void *stream, void **parameters, void **extra, size_t count) {
    if ((grid_x | grid_y | grid_z | block_x | block_y | block_z) >> 31)
        STOP(OCC_CHECK_FAILED, "a launch's size is negative or too large");
    if (grid_x && grid_y && grid_z)
        ASK(launch, function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
             stream, parameters, extra);
}

static void release_stream(void *stream) { driver.destroy_stream.call(stream); }
static void release_event(void *event) { driver.destroy_event.call(event); }
static void release_memory(void *data) { driver.free.call(data); }

// Such a stream waits for the default one, and so for the caller's own work on the arguments.
void *mgpuStreamCreate(void) {
    void *stream;
    ASK(create_stream, &stream, 0);
    return hold(stream, release_stream);
}

void mgpuStreamDestroy(void *stream) { ASK(destroy_stream, let_go(stream)); }
void mgpuStreamSynchronize(void *stream) { ASK(finish_stream, stream); }
void mgpuStreamWaitEvent(void *stream, void *event) { ASK(wait_event, stream, event, 0); }

void *mgpuEventCreate(void) {
    void *event;
    ASK(create_event, &event, 0);
    return hold(event, release_event);
}

void mgpuEventDestroy(void *event) { ASK(destroy_event, let_go(event)); }
void mgpuEventRecord(void *event, void *stream) { ASK(record_event, event, stream); }
void mgpuEventSynchronize(void *event) { ASK(finish_event, event); }

int32_t mgpuEventElapsedTime(float *milliseconds, void *start, void *end) {
    ASK(time_events, milliseconds, start, end);
    return 0;
}

void *mgpuMemAlloc(size_t bytes, void *stream, int8_t is_shared_with_host) {
    void *data;
    if (!bytes) return NULL;
    if (is_shared_with_host & 1) ASK(allocate_managed, &data, bytes, ATTACH_GLOBAL);
    else ASK(allocate, &data, bytes);
    return hold(data, release_memory);
}

void mgpuMemFree(void *data, void *stream) {
    if (!data) return;
    ASK(finish_stream, stream);
    ASK(free, let_go(data));
}

void mgpuMemcpy(void *to, const void *from, size_t bytes, void *stream) {
    if (bytes) check(current_run()->context, start_copy(to, from, bytes, stream), driver.copy.name);
}

void mgpuMemset16(void *data, uint16_t value, size_t count, void *stream) {
    if (count) ASK(fill16, data, value, count, stream);
}

void mgpuMemset32(void *data, uint32_t value, size_t count, void *stream) {
    if (count) ASK(fill32, data, value, count, stream);
}

void mgpuSetDefaultDevice(int32_t device) { select_device(current_run()->context, device); }

void occ_gpu_copy(void *to, const void *from, size_t bytes) {
    mgpuMemcpy(to, from, bytes, NULL);
    mgpuStreamSynchronize(NULL);
}

// The memory that the entry works in. A tensor that only kernels touch may be on the device
// already.
void *occ_gpu_argument(occ_context *self, int64_t index, int64_t output_index, int64_t users) {
    void *input = self->inputs[index].data, *output = output_for(self, index, output_index);
    void *data = output ? output : input;
    size_t bytes = self->input_bytes[index];
    if (!bytes) return data;
    if (users == ON_BOTH || (users == ON_DEVICE && !is_on_device(data)))
        data = mgpuMemAlloc(bytes, NULL, users == ON_BOTH);
    if (data != input) occ_gpu_copy(data, input, bytes);
    return data;
}

void occ_gpu_return_argument(occ_context *self, int64_t index, int64_t output_index, void *data) {
    void *output = self->output_states[output_index].place.data;
    if (data != output) occ_gpu_copy(output, data, self->input_bytes[index]);
}

static void run_program(occ_context *self, void *unused) {
    use_driver(self);
    occ_gpu_entry(self);
}
