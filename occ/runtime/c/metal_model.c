// Runs a model on a Mac's GPU. The two share their memory, so a tensor has one address, and the
// host need only wait for the launches before it touches one.
#define _GNU_SOURCE
#include "residence.h"

#define ENTRY __attribute__((visibility("hidden")))

METHOD(command_buffer, "commandBuffer", id)
METHOD(compute_encoder, "computeCommandEncoder", id)
METHOD(set_pipeline, "setComputePipelineState:", void, id)
METHOD(set_buffer, "setBuffer:offset:atIndex:", void, id, NSUInteger, NSUInteger)
METHOD(set_bytes, "setBytes:length:atIndex:", void, bytes_in, NSUInteger, NSUInteger)
METHOD(dispatch, "dispatchThreadgroups:threadsPerThreadgroup:", void, MTLSize, MTLSize)
METHOD(end_encoding, "endEncoding", void)
METHOD(commit, "commit", void)
METHOD(wait_for, "waitUntilCompleted", void)
METHOD(status_of, "status", NSUInteger)
METHOD(error_of, "error", id)
METHOD(code_of, "code", NSInteger)
METHOD(start_time, "GPUStartTime", double)
METHOD(end_time, "GPUEndTime", double)

enum { MOST_LAUNCHES = 4096 }; // in one command buffer, so that a long loop does not pile them up

// An input or an output. The caller's own memory need not be of a kind that Metal can share.
typedef struct {
    buffer own;
    span callers;
    bool is_placed, is_written;
} edge;

typedef struct {
    residence *home;
    bool holds_lock, has_status, is_timed;
    void *run_pool, *batch_pool; // of the autoreleased objects
    id commands, encoder;
    int64_t launches;
    buffer status;
    list timings;
    timing site;
    edge edges[]; // the entry's inputs, and then its outputs
} device_state;

static device_state *state_of(occ_context *self) { return self->device_state; }
static int64_t edge_count(const model *model) { return model->input_count + model->output_count; }
static bool is_ours(const device_state *state) {
    return state->home && state->home->process == getpid();
}

ENTRY const char *occ_lacks_metal(void) { return absence(look_for_metal); }

static bool create_state(occ_context *self) {
    self->device_state = calloc(1, sizeof(device_state) + edge_count(self->model) * sizeof(edge));
    return self->device_state;
}

static void set_lock(device_state *state, bool is_held) {
    if (is_held != state->holds_lock)
        (is_held ? pthread_mutex_lock : pthread_mutex_unlock)(&residences_lock);
    state->holds_lock = is_held;
}

static void end_batch(device_state *state) {
    if (state->encoder) end_encoding(state->encoder);
    if (state->batch_pool) objc.pop_pool(state->batch_pool);
    state->commands = state->encoder = state->batch_pool = NULL;
    state->launches = 0;
}

// Waits for the launches, and returns their nanoseconds. A check that has failed ends the run here.
static int64_t submit(occ_context *self) {
    device_state *state = state_of(self);
    id commands = state->commands;
    if (!commands) return 0;
    end_encoding(state->encoder);
    state->encoder = NULL;
    commit(commands);
    wait_for(commands);
    if (status_of(commands) != MTLCommandBufferStatusCompleted) {
        id error = error_of(commands);
        FAIL(self,
             code_of(error) == MTLCommandBufferErrorOutOfMemory ? OCC_OUT_OF_MEMORY
                                                                : OCC_CHECK_FAILED,
             "the GPU has failed: %s", message_of(error));
    }
    double seconds = state->is_timed ? end_time(commands) - start_time(commands) : 0;
    end_batch(state);
    const int64_t *words = (const int64_t *)state->status.data;
    if (state->has_status && words[0]) occ_fail(self, words[0] - 1, words[1], words[2]);
    return seconds * 1e9;
}

static void settle(occ_context *self) { submit(self); }

static buffer allocate(occ_context *self, size_t bytes) {
    span memory = allocate_shared(self, &state_of(self)->home->gpu, bytes);
    return (buffer){memory.data, memory.bytes};
}

static void release(occ_context *self, buffer old) {
    if (old.data && is_ours(state_of(self)))
        free_block(&state_of(self)->home->gpu, (block){old.data});
}

static void destroy_state(occ_context *self) {
    device_state *state = state_of(self);
    for (int64_t e = 0; e < edge_count(self->model); e++) release(self, state->edges[e].own);
    release(self, state->status);
    if (is_ours(state)) {
        set_lock(state, true);
        leave_residence(state->home);
        set_lock(state, false);
    }
    free(state->timings.data);
    free(state);
}

static void move(occ_context *self, char *to, const char *from, size_t bytes) {
    if (!bytes) return;
    submit(self);
    if (from) memmove(to, from, bytes);
    else memset(to, 0, bytes);
}

static void move_in(occ_context *self, device_state *state) {
    const int64_t *starts = self->variant->segment_starts;
    set_lock(state, true);
    if (!state->home) state->home = join_residence(self, 0);
    residence *home = state->home;
    if (!home->is_open) open_gpu(self, &home->gpu);
    home->is_open = true;
    for (int64_t s; (s = home->uploaded) < self->variant->segment_count; home->uploaded++) {
        span weights = {(char *)self->weights + starts[s], starts[s + 1] - starts[s]};
        if (!weights.bytes) continue;
        share(self, &home->gpu, weights, false);
        home->segments[s].address = weights.data;
    }
    set_lock(state, false);
}

static void begin(occ_context *self) {
    device_state *state = state_of(self);
    if (occ_lacks_metal()) FAIL(self, OCC_CHECK_FAILED, "%s", occ_lacks_metal());
    if (state->home && !is_ours(state))
        FAIL(self, OCC_CHECK_FAILED, "a context that has run on a GPU cannot run after a fork");
    state->run_pool = objc.push_pool();
    move_in(self, state);
    self->place = state->home;
    reserve_tensor(self, &self->arena, self->variant->arena_bytes);
    for (edge *each = state->edges; each < state->edges + edge_count(self->model); each++)
        *each = (edge){each->own};
    state->timings.bytes = 0;
}

static void *place_edge(occ_context *self, edge *edge, span callers) {
    edge->callers = callers;
    edge->is_placed = true;
    return reserve_tensor(self, &edge->own, callers.bytes);
}

static void *input(occ_context *self, int64_t index) {
    edge *edge = &state_of(self)->edges[index];
    span given = {self->inputs[index].data, self->input_bytes[index]};
    if (!edge->is_placed && place_edge(self, edge, given) && given.bytes)
        memcpy(edge->own.data, given.data, given.bytes);
    return edge->own.data;
}

static void *output(occ_context *self, int64_t index, span place) {
    edge *edge = &state_of(self)->edges[self->model->input_count + index];
    edge->is_written = true;
    return place_edge(self, edge, place);
}

// Ends a run, whether or not it has succeeded.
static void leave(occ_context *self) {
    device_state *state = state_of(self);
    end_batch(state);
    set_lock(state, false);
    if (state->run_pool) objc.pop_pool(state->run_pool);
    state->run_pool = NULL;
    state->has_status = false;
}

static void finish(occ_context *self) {
    device_state *state = state_of(self);
    submit(self);
    for (edge *each = state->edges; each < state->edges + edge_count(self->model); each++)
        if (each->is_written) move(self, each->callers.data, each->own.data, each->callers.bytes);
    leave(self);
}

ENTRY const device occ_gpu = {
    create_state, destroy_state, allocate, settle, release, move,
    begin,        input,         output,   finish, leave,
};

ENTRY void *occ_device_weight(occ_context *self, int64_t offset) {
    return (char *)self->weights + offset;
}

ENTRY void occ_device_copy(occ_context *self, void *to, const void *from, int64_t bytes) {
    move(self, to, from, bytes);
}

ENTRY void occ_write_input(occ_context *self, int64_t index) {
    state_of(self)->edges[index].is_written = true;
}

ENTRY void *occ_device_status(occ_context *self) {
    device_state *state = state_of(self);
    if (!state->has_status)
        memset(reserve_tensor(self, &state->status, STATUS_WORDS * 8), 0, STATUS_WORDS * 8);
    state->has_status = true;
    return state->status.data;
}

ENTRY void occ_device_site(occ_context *self, int64_t site, int64_t operations, int64_t bytes) {
    state_of(self)->site = (timing){site, operations, bytes};
}

// An empty tensor may lie just past the memory that it was planned in. Any buffer will do for it.
static void bind_buffer(occ_context *self, const char *address, int64_t slot) {
    gpu *gpu = &state_of(self)->home->gpu;
    pthread_mutex_lock(&gpu->lock);
    shared_range **link = range_at(gpu, address);
    shared_range found = **(link ? link : range_at(gpu, address = self->arena.data));
    pthread_mutex_unlock(&gpu->lock);
    set_buffer(state_of(self)->encoder, found.buffer, address - found.pages.data, slot);
}

ENTRY void occ_launch(occ_context *self, const kernel *source, int64_t x, int64_t y, int64_t z,
                      const int64_t *words, int64_t count) {
    device_state *state = state_of(self);
    if (!x || !y || !z) return;
    set_lock(state, true);
    id pipeline = loaded(self, state->home, source)->pipeline;
    set_lock(state, false);
    if (!state->commands) {
        state->batch_pool = objc.push_pool();
        // Its launches run one after another, and each sees what those before it have written.
        state->encoder = compute_encoder(state->commands = command_buffer(state->home->gpu.queue));
        if (!state->encoder) FAIL(self, OCC_OUT_OF_MEMORY, "Metal gives no command buffer");
    }
    set_pipeline(state->encoder, pipeline);
    for (int64_t slot = 0; slot < count; slot++)
        if (source->buffers >> slot & 1) bind_buffer(self, (char *)words[slot], slot);
        else set_bytes(state->encoder, &words[slot], sizeof *words, slot);
    dispatch(state->encoder, (MTLSize){x, y, z}, (MTLSize){source->threads, 1, 1});
    if (++state->launches == MOST_LAUNCHES && !state->is_timed) submit(self);
    if (!state->is_timed) return;
    timing row = state->site;
    row.nanoseconds = submit(self);
    row.threads = source->threads;
    row.workgroup_bytes = source->workgroup_bytes;
    *(timing *)extend_list(self, &state->timings, sizeof row) = row;
}

ENTRY int64_t occ_time_launches(occ_context *self, const void **rows) {
    while (self && self->device != &occ_gpu) self = self->next_sibling;
    if (!self) return 0;
    state_of(self)->is_timed = true;
    *rows = state_of(self)->timings.data;
    return state_of(self)->timings.bytes / sizeof(timing);
}

ENTRY void *occ_host_view(occ_context *self, char *address, int64_t bytes, int64_t access) {
    submit(self);
    return address;
}

ENTRY void occ_leave_host(occ_context *self) {}
