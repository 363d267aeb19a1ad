// The calls that MLIR's host code makes, on a Vulkan device. A run has one list of commands, which
// stands for all its streams.
#define _GNU_SOURCE
#include <sys/mman.h>

#include "gpu_run.h"
#include "queue.h"

enum {
    ON_HOST,
    ON_DEVICE,
    ON_BOTH
}; // who touches an argument, as occ/codegen/gpu/entry.py numbers it

// Host code knows memory by a pointer. If the host cannot reach the memory, that points into an
// empty mapping, since the device's own address may be one of the host's too.
typedef struct {
    char *pointer;
    size_t bytes;
    block block;
} memory;

typedef struct {
    queue queue;
    list memories;
    int32_t *has_failed; // a kernel cannot stop, so it sets this where an assertion fails
} program;

static program *current(void) { return current_run()->program; }
#define CONTEXT current_run()->context
#define QUEUE CONTEXT, &current()->queue

static void finish(void) {
    submit(QUEUE);
    if (*current()->has_failed) STOP(OCC_CHECK_FAILED, "an assertion in a kernel has failed");
}

static memory *memory_at(const void *pointer) {
    EACH(memory, each, current()->memories)
        if ((uintptr_t)pointer - (uintptr_t)each->pointer < each->bytes) return each;
    return NULL;
}

static char *device_address(const void *pointer) {
    memory *found = memory_at(pointer);
    return found ? found->block.address + ((char *)pointer - found->pointer) : NULL;
}

static void release_memory(program *self, memory *old) {
    if (old->block.address) free_block(&self->queue.home->gpu, old->block);
    if (old->bytes && !old->block.mapped) munmap(old->pointer, old->bytes);
    *old = (memory){0};
    self->queue.previous.bytes = 0;
}

void *mgpuMemAlloc(size_t bytes, void *stream, int8_t is_shared_with_host) {
    if (!bytes) return NULL;
    program *self = current();
    memory *new = NULL;
    EACH(memory, each, self->memories) new = each->block.address ? new : each;
    if (!new) new = extend_list(CONTEXT, &self->memories, sizeof *new);
    new->block = allocate_block(CONTEXT, &self->queue.home->gpu, bytes, is_shared_with_host & 1);
    new->pointer = new->block.mapped ?: mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (new->pointer == MAP_FAILED) STOP(OCC_OUT_OF_MEMORY, "out of memory");
    new->bytes = bytes;
    return new->pointer;
}

void mgpuMemFree(void *data, void *stream) {
    finish();
    if (memory_at(data)) release_memory(current(), memory_at(data));
}

void mgpuMemcpy(void *to, const void *from, size_t bytes, void *stream) {
    char *target = device_address(to), *source = device_address(from);
    list *commands = &current()->queue.commands;
    if (target && source) return add_copy(CONTEXT, commands, target, source, bytes);
    if (source) return download(QUEUE, to, source, bytes);
    finish(); // which may bring the host's data
    if (target) upload(QUEUE, target, from, bytes);
    else if (bytes) memmove(to, from, bytes);
}

static void fill(void *data, const void *value, size_t size, size_t count) {
    char *filled = occ_gpu_malloc(size * count);
    for (size_t k = 0; k < count; k++) memcpy(filled + k * size, value, size);
    mgpuMemcpy(data, filled, size * count, NULL);
    occ_gpu_free(filled);
}

void mgpuMemset16(void *data, uint16_t x, size_t count, void *stream) { fill(data, &x, 2, count); }
void mgpuMemset32(void *data, uint32_t x, size_t count, void *stream) { fill(data, &x, 4, count); }

void *mgpuStreamCreate(void) { return current(); }
void mgpuStreamDestroy(void *stream) {}
void mgpuStreamSynchronize(void *stream) { finish(); }
void mgpuStreamWaitEvent(void *stream, void *event) {}

// An event is the time by the host's clock at which the commands before it had run.
void *mgpuEventCreate(void) { return occ_gpu_malloc(sizeof(int64_t)); }
void mgpuEventDestroy(void *event) { occ_gpu_free(event); }
void mgpuEventSynchronize(void *event) {}

void mgpuEventRecord(int64_t *event, void *stream) {
    finish();
    *event = now_ns();
}

int32_t mgpuEventElapsedTime(float *milliseconds, int64_t *start, int64_t *end) {
    *milliseconds = (*end - *start) / 1e6;
    return 0;
}

void mgpuSetDefaultDevice(int32_t device) {
    if (device) STOP(OCC_CHECK_FAILED, "on Vulkan, it is OCC_VULKAN_DEVICE that chooses a device");
}

int64_t occ_gpu_address(const void *pointer) { return (intptr_t)device_address(pointer); }

void occ_gpu_dispatch(const kernel *source, int64_t x, int64_t y, int64_t z, const int64_t *words,
                      int64_t count) {
    queue *queue = &current()->queue;
    const uint32_t *most = queue->home->gpu.base.properties.limits.maxComputeWorkGroupCount;
    if ((uint64_t)x > most[0] || (uint64_t)y > most[1] || (uint64_t)z > most[2])
        STOP(OCC_CHECK_FAILED, "a launch's size is negative or too large");
    if (queue->commands.bytes > MOST_COMMAND_BYTES) finish();
    int64_t all[count + 1];
    all[0] = occ_gpu_address(current()->has_failed);
    memcpy(all + 1, words, count * sizeof *words);
    if (x && y && z) add_launch(QUEUE, source, (command){NULL, {x, y, z}, count + 1}, all);
}

void occ_gpu_copy(void *to, const void *from, size_t bytes) {
    mgpuMemcpy(to, from, bytes, NULL);
    finish();
}

void *occ_gpu_argument(occ_context *self, int64_t index, int64_t output_index, int64_t users) {
    void *input = self->inputs[index].data, *output = output_for(self, index, output_index);
    size_t bytes = self->input_bytes[index];
    void *data = output ? output : input;
    if (bytes && users != ON_HOST) data = mgpuMemAlloc(bytes, NULL, users == ON_BOTH);
    if (data != input) occ_gpu_copy(data, input, bytes);
    return data;
}

void occ_gpu_return_argument(occ_context *self, int64_t index, int64_t output_index, void *data) {
    void *output = self->output_states[output_index].place.data;
    if (data != output) occ_gpu_copy(output, data, self->input_bytes[index]);
}

static void release_program(void *handle) {
    program *self = handle;
    leave(&self->queue);
    EACH(memory, each, self->memories) release_memory(self, each);
    close_queue(&self->queue);
    free(self->memories.data);
    free(self);
}

static void run_program(occ_context *context, void *unused) {
    program *self = calloc(1, sizeof *self);
    if (!self) STOP(OCC_OUT_OF_MEMORY, "out of memory");
    current_run()->program = hold(self, release_program);
    enter(context, &self->queue);
    // Like a primary context of CUDA's, the device and its kernels last as long as the process.
    lock_residences(&self->queue);
    self->queue.home->users += !self->queue.home->is_kept;
    self->queue.home->is_kept = true;
    unlock_residences(&self->queue);
    *(self->has_failed = mgpuMemAlloc(sizeof(int32_t), NULL, true)) = 0;
    occ_gpu_entry(context);
}
