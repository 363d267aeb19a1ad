// Runs a GPU program on the CPU. Workgroups are shared out among the CPU's threads. Within one,
// each GPU thread is a coroutine that runs until it has to wait for others.
#define _GNU_SOURCE
#include "gpu_run.h"

enum { LANES = 64, MAX_THREADS = 1024, NOT_WRITTEN = 0xFF }; // which makes every float a NaN
enum { THREAD_ID = 0, BLOCK_ID = 3, GRID_SIZE = 6, BLOCK_SIZE = 9, DYNAMIC_BYTES = 12, IDS };
enum { FINISHED, WAITS_FOR_WAVEFRONT, WAITS_FOR_WORKGROUP }; // occ/passes/gpu/emulate_kernels.py

typedef struct workgroup workgroup;

typedef struct {
    int64_t ids[IDS];
    int64_t state, site; // sites are numbered in the order of the kernel's text
    void *frame;
    workgroup *group;
} gpu_thread;

typedef void kernel_function(gpu_thread *, void *workgroup_memory, void *arguments);

typedef struct {
    kernel_function *kernel;
    void *arguments;
    int64_t ids[IDS], threads, memory_bytes;
    _Atomic int64_t failed_group;
    occ_context *context;
} launch;

struct workgroup {
    const launch *launch;
    int64_t number;
    gpu_thread *threads;
    char *frames;
    int64_t running[BLOCK_ID + 3]; // for a message, once the threads are gone
};

void occ_gpu_resume(void *frame);
void occ_parallel(occ_context *, void (*)(void *, int64_t, void *), void *, int64_t, int64_t);

int64_t occ_gpu_id(const gpu_thread *self, int64_t which) { return self->ids[which]; }

// The kernel suspends itself after this call.
void occ_gpu_wait(gpu_thread *self, int64_t state, int64_t site) {
    self->state = state;
    self->site = site;
}

static void *unwritten(size_t bytes) { return memset(occ_gpu_malloc(bytes), NOT_WRITTEN, bytes); }

void *occ_gpu_frame(gpu_thread *self, int64_t bytes) {
    workgroup *group = self->group;
    bytes = round_up(bytes, 64);
    if (!group->frames) group->frames = unwritten(bytes * group->launch->threads);
    return group->frames + bytes * (self - group->threads);
}

// It is the same address, but LLVM drops what is stored in a frame whose handle goes nowhere.
void occ_gpu_begin(gpu_thread *self, void *handle) { self->frame = handle; }

static void unflatten(int64_t number, const int64_t sizes[3], int64_t ids[3]) {
    for (int axis = 0; axis < 3; number /= sizes[axis++]) ids[axis] = number % sizes[axis];
}

static gpu_thread *enter(gpu_thread *thread) {
    memcpy(thread->group->running, thread->ids, sizeof thread->group->running);
    thread->state = FINISHED;
    return thread;
}

// Lanes that have parted meet again because those that are behind go first.
static bool advance_wavefront(gpu_thread *lanes, int64_t count) {
    int64_t site = INT64_MAX;
    for (gpu_thread *lane = lanes; lane < lanes + count; lane++)
        if (lane->state == WAITS_FOR_WAVEFRONT && lane->site < site) site = lane->site;
    for (gpu_thread *lane = lanes; lane < lanes + count; lane++)
        if (lane->state == WAITS_FOR_WAVEFRONT && lane->site == site)
            occ_gpu_resume(enter(lane)->frame);
    return site != INT64_MAX;
}

static bool pass_barrier(gpu_thread *threads, int64_t count) {
    const gpu_thread *first = NULL;
    for (gpu_thread *thread = threads; thread < threads + count; thread++) {
        if (thread->state == FINISHED) continue;
        if (!first) first = thread;
        if (thread->site != first->site) {
            enter(thread);
            occ_gpu_fail("threads of one workgroup wait at different barriers");
        }
    }
    for (gpu_thread *thread = threads; thread < threads + count; thread++)
        if (thread->state != FINISHED) occ_gpu_resume(enter(thread)->frame);
    return first;
}

static void run_threads(occ_context *unused, void *closure) {
    workgroup *self = closure;
    const launch *launch = self->launch;
    int64_t count = launch->threads;
    void *memory = unwritten(launch->memory_bytes);
    self->threads = occ_gpu_malloc(count * sizeof(gpu_thread));
    for (int64_t number = 0; number < count; number++) {
        gpu_thread *thread = &self->threads[number];
        *thread = (gpu_thread){.group = self};
        memcpy(thread->ids, launch->ids, sizeof launch->ids);
        unflatten(number, launch->ids + BLOCK_SIZE, thread->ids + THREAD_ID);
        unflatten(self->number, launch->ids + GRID_SIZE, thread->ids + BLOCK_ID);
        launch->kernel(enter(thread), memory, launch->arguments);
    }
    do {
        for (int64_t first = 0; first < count; first += LANES) {
            int64_t lanes = count - first < LANES ? count - first : LANES;
            while (advance_wavefront(self->threads + first, lanes)) continue;
        }
    } while (pass_barrier(self->threads, count));
}

// Of the workgroups that fail, the first is reported, however they were shared out.
static void run_workgroup(void *closure, int64_t number, void *scratch) {
    launch *self = closure;
    if (number > self->failed_group) return;
    occ_context own = {0};
    workgroup group = {self, number};
    if (run_guarded(&own, run_threads, &group)) return;
    long long at[6];
    for (int i = 0; i < 6; i++) at[i] = group.running[i];
    append(own.message, ", in thread (%lld, %lld, %lld) of workgroup (%lld, %lld, %lld)", at[0],
           at[1], at[2], at[3], at[4], at[5]);
    pthread_mutex_lock(&runs_lock);
    if (number < self->failed_group) {
        self->failed_group = number;
        self->context->status = own.status;
        strcpy(self->context->message, own.message);
    }
    pthread_mutex_unlock(&runs_lock);
}

void occ_gpu_launch(kernel_function *kernel, void *arguments, int64_t static_bytes, int64_t grid_x,
                    int64_t grid_y, int64_t grid_z, int64_t block_x, int64_t block_y,
                    int64_t block_z, int64_t dynamic_bytes) {
    occ_context *context = current_run()->context;
    launch self = {kernel, arguments, {[GRID_SIZE] = grid_x, grid_y, grid_z, block_x, block_y,
                                       block_z, dynamic_bytes}};
    int64_t groups = tensor_bytes(1, 3, self.ids + GRID_SIZE);
    self.threads = tensor_bytes(1, 3, self.ids + BLOCK_SIZE);
    if (groups < 0 || dynamic_bytes < 0)
        FAIL(context, OCC_CHECK_FAILED, "a launch's size is negative or too large");
    if (self.threads < 1 || self.threads > MAX_THREADS)
        FAIL(context, OCC_CHECK_FAILED, "a workgroup must have from 1 to %d threads", MAX_THREADS);
    self.memory_bytes = static_bytes + dynamic_bytes;
    self.failed_group = groups;
    self.context = context;
    occ_parallel(context, run_workgroup, &self, groups, 0);
    if (self.failed_group < groups) abandon_run(context, context->status);
}

// The rest of the device is the host, where everything is done by the time that a call returns.
void *mgpuStreamCreate(void) { return &runs; }
void mgpuStreamDestroy(void *stream) {}
void mgpuStreamSynchronize(void *stream) {}
void mgpuStreamWaitEvent(void *stream, void *event) {}
void mgpuSetDefaultDevice(int32_t device) {}

void *mgpuEventCreate(void) { return unwritten(sizeof(int64_t)); }
void mgpuEventDestroy(void *event) { occ_gpu_free(event); }
void mgpuEventRecord(int64_t *event, void *stream) { *event = now_ns(); }
void mgpuEventSynchronize(void *event) {}

int32_t mgpuEventElapsedTime(float *milliseconds, int64_t *start, int64_t *end) {
    *milliseconds = (*end - *start) / 1e6;
    return 0;
}

void *mgpuMemAlloc(size_t bytes, void *stream, int8_t is_shared) { return unwritten(bytes); }
void mgpuMemFree(void *data, void *stream) { occ_gpu_free(data); }

void occ_gpu_copy(void *to, const void *from, size_t bytes) {
    if (bytes) memmove(to, from, bytes);
}

void mgpuMemcpy(void *to, const void *from, size_t bytes, void *stream) {
    occ_gpu_copy(to, from, bytes);
}

void mgpuMemset16(uint16_t *data, uint16_t value, size_t count, void *stream) {
    while (count--) data[count] = value;
}

void mgpuMemset32(uint32_t *data, uint32_t value, size_t count, void *stream) {
    while (count--) data[count] = value;
}

void *occ_gpu_argument(occ_context *self, int64_t index, int64_t output_index, int64_t users) {
    void *input = self->inputs[index].data, *output = output_for(self, index, output_index);
    if (output) occ_gpu_copy(output, input, self->input_bytes[index]);
    return output ? output : input;
}

void occ_gpu_return_argument(occ_context *self, int64_t index, int64_t output_index, void *data) {}

_Noreturn void occ_fail(occ_context *, int64_t message, int64_t a, int64_t b);

static void report_failed_check(occ_context *self) {
    const int64_t *status = current_run()->status;
    if (status[0]) occ_fail(self, status[0] - 1, status[1], status[2]);
}

static void run_program(occ_context *self, void *unused) {
    occ_gpu_entry(self);
    report_failed_check(self);
}
