// Runs a model on a GPU: the device behind its context, and the calls that its host code makes.
// Compiled with OCC_CUDA, OCC_HIP or OCC_VULKAN.
#define _GNU_SOURCE
#include "queue.h"

#define ENTRY __attribute__((visibility("hidden")))

// An input or an output.
typedef struct {
    buffer own;  // on the device, for when the caller's memory will not do
    char *place; // where kernels find it in this run
    span callers;
    whereabouts where;
    bool is_written;
} edge;

// The host's copy of a tensor, for a node that runs on the CPU.
typedef struct {
    buffer copy;
    span original;
    bool is_written;
} host_view;

typedef struct {
    queue queue;
    list views, timings;
    size_t views_in_use;
    bool is_timed;
    timing site;
    char unread[8];
    edge edges[]; // the entry's inputs, and then its outputs
} device_state;

static device_state *state_of(occ_context *self) { return self->device_state; }
static queue *queue_of(occ_context *self) { return &state_of(self)->queue; }
static int64_t edge_count(const model *model) { return model->input_count + model->output_count; }

static bool create_state(occ_context *self) {
    self->device_state = calloc(1, sizeof(device_state) + edge_count(self->model) * sizeof(edge));
    return self->device_state;
}

static buffer allocate_on_device(occ_context *self, size_t bytes) {
    bytes = round_up(bytes ? bytes : 1, LINE_BYTES);
    return (buffer){allocate_block(self, &queue_of(self)->home->gpu, bytes, false).address, bytes};
}

static void settle(occ_context *self) { submit(self, queue_of(self)); }

static void release_on_device(occ_context *self, buffer old) {
    queue *queue = queue_of(self);
    if (!old.data || !can_free(queue)) return;
    queue->previous.bytes = 0; // the address may come back as another buffer's
    if (!queue->is_entered) enter_gpu(&queue->home->gpu, &queue->stream);
    free_block(&queue->home->gpu, (block){old.data});
    if (!queue->is_entered) leave_gpu(&queue->stream);
}

static void destroy_state(occ_context *self) {
    device_state *state = state_of(self);
    for (int64_t e = 0; e < edge_count(self->model); e++)
        release_on_device(self, state->edges[e].own);
    close_queue(&state->queue);
    EACH(host_view, each, state->views) free(each->copy.data);
    free(state->views.data);
    free(state->timings.data);
    free(state);
}

static void move_on_device(occ_context *self, char *to, const char *from, size_t bytes) {
    queue *queue = queue_of(self);
    if (!from) return upload(self, queue, to, NULL, bytes);
    if (overlap((span){to, bytes}, (span){(char *)from, bytes})) {
        char *staged = stage(self, queue, bytes).address;
        add_copy(self, &queue->commands, staged, from, bytes);
        from = staged;
    }
    add_copy(self, &queue->commands, to, from, bytes);
}

static void upload_weights(occ_context *self, queue *queue) {
    residence *home = queue->home;
    const int64_t *starts = self->variant->segment_starts;
    lock_residences(queue);
    for (int64_t s; (s = home->uploaded) < self->variant->segment_count; home->uploaded++) {
        size_t bytes = starts[s + 1] - starts[s];
        if (!home->segments[s].address)
            home->segments[s].address = allocate_on_device(self, bytes).data;
        for (size_t done = 0, piece; done < bytes; done += piece) {
            piece = next_piece(bytes, done);
            upload(self, queue, home->segments[s].address + done, self->weights + starts[s] + done,
                   piece);
            submit(self, queue);
        }
    }
    unlock_residences(queue);
}

static void begin_on_device(occ_context *self) {
    device_state *state = state_of(self);
    enter(self, &state->queue);
    self->place = state->queue.home;
    upload_weights(self, &state->queue);
    reserve_tensor(self, &self->arena, self->variant->arena_bytes);
    for (edge *each = state->edges; each < state->edges + edge_count(self->model); each++)
        *each = (edge){each->own};
    state->views_in_use = state->timings.bytes = 0;
}

static void *place_edge(occ_context *self, edge *edge, span callers) {
    edge->callers = callers;
    edge->where = callers.bytes ? locate(&queue_of(self)->home->gpu, callers.data) : IN_HOST_MEMORY;
    bool is_usable = edge->where == ON_THIS_DEVICE && (uintptr_t)callers.data % ACCESS_BYTES == 0;
    return edge->place = is_usable ? callers.data : reserve_tensor(self, &edge->own, callers.bytes);
}

static void *input_on_device(occ_context *self, int64_t index) {
    edge *edge = &state_of(self)->edges[index];
    if (edge->place) return edge->place;
    span given = {self->inputs[index].data, self->input_bytes[index]};
    if (place_edge(self, edge, given) == given.data && edge->where) return edge->place;
    if (edge->where)
        add_copy(self, &queue_of(self)->commands, edge->place, given.data, given.bytes);
    else upload(self, queue_of(self), edge->place, given.data, given.bytes);
    return edge->place;
}

static void *output_on_device(occ_context *self, int64_t index, span place) {
    edge *edge = &state_of(self)->edges[self->model->input_count + index];
    edge->is_written = true;
    return place_edge(self, edge, place);
}

static void finish_on_device(occ_context *self) {
    device_state *state = state_of(self);
    for (edge *each = state->edges; each < state->edges + edge_count(self->model); each++) {
        span to = each->callers;
        if (!each->is_written || (each->where && each->place == to.data)) continue;
        if (each->where) add_copy(self, &state->queue.commands, to.data, each->place, to.bytes);
        else download(self, &state->queue, to.data, each->place, to.bytes);
    }
    submit(self, &state->queue);
    leave(&state->queue);
}

static void abandon_on_device(occ_context *self) { leave(queue_of(self)); }

ENTRY const device occ_gpu = {
    create_state,   destroy_state,   allocate_on_device, settle,           release_on_device,
    move_on_device, begin_on_device, input_on_device,    output_on_device, finish_on_device,
    abandon_on_device,
};

ENTRY void *occ_device_weight(occ_context *self, int64_t offset) {
    const int64_t *starts = self->variant->segment_starts;
    int64_t segment = 0;
    while (segment + 1 < self->variant->segment_count && offset >= starts[segment + 1]) segment++;
    return queue_of(self)->home->segments[segment].address + (offset - starts[segment]);
}

ENTRY void occ_device_copy(occ_context *self, void *to, const void *from, int64_t bytes) {
    add_copy(self, &queue_of(self)->commands, to, from, bytes);
}

ENTRY void occ_write_input(occ_context *self, int64_t index) {
    state_of(self)->edges[index].is_written = true;
}

// Where a check leaves its failure. Every kernel after that does nothing.
ENTRY void *occ_device_status(occ_context *self) {
    queue *queue = queue_of(self);
    if (queue->has_status) return queue->status.data;
    upload(self, queue, reserve_tensor(self, &queue->status, STATUS_WORDS * 8), NULL,
           STATUS_WORDS * 8);
    queue->has_status = true;
    return queue->status.data;
}

// What the next launch is, for a profile.
ENTRY void occ_device_site(occ_context *self, int64_t site, int64_t operations, int64_t bytes) {
    state_of(self)->site = (timing){site, operations, bytes};
}

ENTRY void occ_launch(occ_context *self, const kernel *source, int64_t x, int64_t y, int64_t z,
                      const int64_t *words, int64_t count) {
    device_state *state = state_of(self);
    queue *queue = &state->queue;
    if (!x || !y || !z) return;
    if (state->is_timed || queue->commands.bytes > MOST_COMMAND_BYTES) submit(self, queue);
    add_launch(self, queue, source, (command){NULL, {x, y, z}, count}, words);
    if (!state->is_timed) return;
    timing *row = extend_list(self, &state->timings, sizeof *row);
    *row = state->site;
    row->threads = source->threads;
    row->workgroup_bytes = source->workgroup_bytes;
    row->facts = facts_of(&queue->home->gpu, ((command *)queue->commands.data)->kernel);
    queue->previous.bytes = 0;
    row->nanoseconds = time_commands(self, &queue->home->gpu, &queue->stream, queue->commands);
    forget_commands(queue);
    // So that a submission follows, and reads the status.
    if (queue->has_status) download(self, queue, state->unread, queue->status.data, 8);
}

// From now on, each launch runs alone and is timed. Gives those of the last run, and their number.
ENTRY int64_t occ_time_launches(occ_context *self, const void **rows) {
    state_of(self)->is_timed = true;
    *rows = state_of(self)->timings.data;
    return state_of(self)->timings.bytes / sizeof(timing);
}

// The host has its own copies of the weights, and of the inputs that it has given.
static char *host_original(occ_context *self, const char *address) {
    device_state *state = state_of(self);
    const int64_t *starts = self->variant->segment_starts;
    for (int64_t s = 0; s < self->variant->segment_count; s++) {
        uintptr_t offset = (uintptr_t)address - (uintptr_t)state->queue.home->segments[s].address;
        if (offset < (uintptr_t)(starts[s + 1] - starts[s]))
            return (char *)self->weights + starts[s] + offset;
    }
    for (edge *each = state->edges; each < state->edges + self->entry->input_count; each++)
        if (each->place == address && !each->where && !each->is_written) return each->callers.data;
    return NULL;
}

// A tensor as the host can reach it, until occ_leave_host.
ENTRY void *occ_host_view(occ_context *self, char *address, int64_t bytes, int64_t access) {
    device_state *state = state_of(self);
    if (state->queue.has_status) submit(self, &state->queue); // a check may guard the host's reads
    char *original = access == READS ? host_original(self, address) : NULL;
    if (original) return original;
    if (state->views_in_use * sizeof(host_view) == state->views.bytes)
        extend_list(self, &state->views, sizeof(host_view));
    host_view *view = (host_view *)state->views.data + state->views_in_use++;
    *view = (host_view){view->copy, {address, bytes}, access & WRITES};
    reserve(self, &view->copy, bytes);
    if (access & READS && bytes) {
        download(self, &state->queue, view->copy.data, address, bytes);
        submit(self, &state->queue);
    }
    return view->copy.data;
}

ENTRY void occ_leave_host(occ_context *self) {
    device_state *state = state_of(self);
    host_view *views = (host_view *)state->views.data;
    for (host_view *each = views; each < views + state->views_in_use; each++)
        if (each->is_written)
            upload(self, &state->queue, each->original.data, each->copy.data, each->original.bytes);
    state->views_in_use = 0;
}
