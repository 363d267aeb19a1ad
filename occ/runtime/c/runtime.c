// The runtime that is linked into every model, as one translation unit: first the calls behind the
// model's C API, then the calls that generated code makes.
#define _GNU_SOURCE
#include <sys/random.h>

#include "arguments.h"
#include "builtins.h"
#include "context.h"
#include "cores.h"
#include "cpu_check.h"
#include "derived.h"
#include "host_device.h"
#include "outputs.h"
#include "state.h"
#include "weights_file.h"

// Never exported, and never copied into the hundreds of calls that a model makes.
#define ENTRY __attribute__((visibility("hidden"), noinline))

enum { MAX_THREADS = 1024, PAGE_BYTES = 4096 };

static char creation_message[MESSAGE_BYTES];
static atomic_flag writing_creation_message;

static const variant *choose_variant(const model *model, char message[MESSAGE_BYTES]) {
    for (int64_t v = 0; v < model->variant_count; v++) {
        const variant *variant = &model->variants[v];
        int missing = 0;
        message[0] = 0;
        append(message, "this model was compiled for %s, and this CPU lacks", variant->target);
        for (int64_t r = 0; r < variant->requirement_count; r++)
            if (!cpu_has(&variant->requirements[r]))
                append(message, missing++ ? ", %s" : " %s", variant->requirements[r].name);
        if (!missing) return variant;
    }
    return NULL;
}

static bool allocate(occ_context *self) {
    // One more than is needed, as calloc may answer a request for nothing with NULL.
    self->slots = calloc(self->variant->slot_count + 1, sizeof(buffer));
    self->sizes = calloc(self->variant->size_count + 1, sizeof(int64_t));
    self->output_states = calloc(self->model->output_count + 1, sizeof(output_state));
    self->input_bytes = calloc(self->model->input_count + 1, sizeof(int64_t));
    if (!self->slots || !self->sizes || !self->output_states || !self->input_bytes) return false;
    const device *device = self->variant->device ? self->variant->device : &host_device;
    if (!device->create(self)) return false;
    self->device = device;
    return allocate_state(self);
}

// Threads beyond the cores could only take turns, and results do not depend on their number.
static int within_cores(int threads) {
    int cores = available_cores();
    if (threads <= cores) return threads;
    const char *oversubscribe = getenv("OCC_OVERSUBSCRIBE");
    return oversubscribe && !strcmp(oversubscribe, "1") ? threads : cores;
}

// Returns why it failed, or NULL.
static const char *set_up(occ_context *self, const model *model, int threads) {
    self->model = model;
    if (threads < 0 || threads > MAX_THREADS) return "the number of threads must be from 0 to 1024";
    if (!(self->variant = choose_variant(model, self->message))) return self->message;

    self->weights = model->weights;
    if (model->weights_file) {
        if (!(self->weights_mapping = map_weights_file(model, self->message))) return self->message;
        self->weights = self->weights_mapping + WEIGHTS_HEADER_BYTES;
    }
    self->weights += self->variant->weights_offset;

    self->threads = threads ? within_cores(threads) : default_threads();
    self->message[0] = 0;
    return allocate(self) ? NULL : "out of memory";
}

ENTRY void occ_free_context(occ_context *self) {
    if (!self) return;
    occ_free_context(self->next_sibling);
    pool_destroy(self->pool);
    release_derived(self, self->derived);
    free_state(self);
    for (int64_t s = 0; self->slots && s < self->variant->slot_count; s++)
        release_tensor(self, &self->slots[s]);
    release_tensor(self, &self->arena);
    if (self->device) self->device->destroy(self);
    for (int64_t o = 0; self->output_states && o < self->model->output_count; o++) {
        free_frames(self->output_states[o].frames);
        free_frames(self->output_states[o].retired);
    }
    for (heap_block *block = self->heap, *next; block; block = next) {
        next = block->next;
        free(block->buffer.data);
        free(block);
    }
    if (self->weights_mapping) munmap(self->weights_mapping, weights_file_bytes(self->model));
    free(self->output_states);
    free(self->input_bytes);
    free(self->sizes);
    free(self->slots);
    free(self->scratch.data);
    free(self);
}

ENTRY occ_context *occ_new_context(const model *model, int threads) {
    occ_context *self = calloc(1, sizeof *self);
    const char *fault = self ? set_up(self, model, threads) : "out of memory";
    if (!fault) return self;
    // Threads that fail together fail alike: leave the text alone while another may be reading it.
    while (atomic_flag_test_and_set(&writing_creation_message)) sched_yield();
    if (strcmp(creation_message, fault)) strcpy(creation_message, fault);
    atomic_flag_clear(&writing_creation_message);
    occ_free_context(self);
    return NULL;
}

ENTRY const char *occ_last_message(const occ_context *self) {
    return self ? self->message : creation_message;
}

static void run_entry(occ_context *self, int64_t number) {
    self->entry = &self->model->entries[self->entry_number = number];
    self->input_specs = self->model->inputs + self->entry->first_input;
    check_inputs(self);
    self->device->begin(self);
    begin_state(self);
    begin_outputs(self);
    self->variant->main(self);
    self->device->finish(self);
    fill_in_outputs(self);
    commit_state(self);
}

static int failure(occ_context *self) {
    self->device->abandon(self);
    if (self->state_is_spoilt) append(self->message, "; the context must be reset");
    return self->status;
}

static int execute(occ_context *self, int entry, const occ_tensor *inputs, occ_tensor *outputs) {
    if (self->pool && pool_is_orphaned(self->pool)) {
        pool_destroy(self->pool);
        self->pool = NULL;
    }
    self->inputs = inputs;
    self->outputs = outputs;
    self->message[0] = 0;
    if (_setjmp(self->on_failure)) return failure(self);
    int64_t count = self->model->entry_count - self->model->has_starter;
    if (entry < 0 || entry >= count)
        FAIL(self, OCC_BAD_INPUT, "there is no entry %d: the model has %d", entry, (int)count);
    check_unspoilt(self);
    if (self->model->has_starter && !self->has_started) run_entry(self, count);
    self->has_started = true;
    run_entry(self, entry);
    self->finished_runs++;
    return OCC_OK;
}

static int refuse(occ_context *self, int status, const char *message) {
    snprintf(self->message, MESSAGE_BYTES, "%s", message);
    return status;
}

static int as_sibling_says(occ_context *self, const occ_context *sibling, int status) {
    if (sibling != self) strcpy(self->message, sibling->message);
    self->finished_runs = sibling->finished_runs;
    return status;
}

ENTRY int occ_execute_on(occ_context *self, const model *model, int entry, const occ_tensor *inputs,
                         occ_tensor *outputs) {
    if (!self) return OCC_BAD_INPUT;
    occ_context **link = &(occ_context *){self}, *last = self->last_used;
    while (*link && (*link)->model != model) link = &(*link)->next_sibling;
    if (!*link && !(*link = occ_new_context(model, self->threads)))
        return refuse(self, OCC_OUT_OF_MEMORY, creation_message);
    occ_context *own = *link;
    if (last && last != own && model->state_count)
        return refuse(self, OCC_BAD_INPUT, "the state is on another device: reset the context");
    own->finished_runs = self->finished_runs;
    int status = execute(own, entry, inputs, outputs);
    if (!status) self->last_used = own;
    return as_sibling_says(self, own, status);
}

ENTRY int occ_execute(occ_context *self, int entry, const occ_tensor *inputs, occ_tensor *outputs) {
    return occ_execute_on(self, self ? self->model : NULL, entry, inputs, outputs);
}

ENTRY void occ_start_over(occ_context *self) {
    for (; self; self = self->next_sibling) {
        reset_state(self);
        self->finished_runs = 0;
        self->last_used = NULL;
    }
}

static int go_back(occ_context *self, int64_t length) {
    self->message[0] = 0;
    if (_setjmp(self->on_failure)) return failure(self);
    // The first values may give the state a length.
    if (self->model->has_starter && !self->has_started)
        run_entry(self, self->model->entry_count - 1);
    self->has_started = true;
    self->device->begin(self);
    rewind_state(self, length);
    self->device->finish(self);
    return OCC_OK;
}

ENTRY int occ_go_back(occ_context *self, int64_t length) {
    if (!self) return OCC_BAD_INPUT;
    occ_context *own = self->last_used ? self->last_used : self;
    int status = as_sibling_says(self, own, go_back(own, length));
    if (!status && own->model->has_starter) self->last_used = own;
    return status;
}

ENTRY void *occ_input(occ_context *self, int64_t index) { return self->device->input(self, index); }
ENTRY void *occ_output(occ_context *self, int64_t at) {
    return output_state_of(self, at)->computed_at;
}
ENTRY void *occ_entry(occ_context *self) { return &self->entry_number; }
ENTRY void *occ_state(occ_context *self, int64_t index) { return self->state[index].now.data; }
ENTRY void *occ_next_state(occ_context *self, int64_t at) { return self->state[at].next.data; }
ENTRY void occ_overwrite_state(occ_context *self, int64_t index) { overwrite_state(self, index); }
ENTRY void *occ_slot(occ_context *self, int64_t slot) { return self->slots[slot].data; }
ENTRY int64_t *occ_sizes(occ_context *self) { return self->sizes; }
ENTRY int64_t occ_clock(occ_context *self) { return (void)self, now_ns(); } // for profiling builds
ENTRY void *occ_arena(occ_context *self) { return self->arena.data; }
ENTRY const void *occ_weights(occ_context *self) { return self->weights; }
ENTRY void *occ_derived(occ_context *self) { return self->derived->buffer.data; }

// Whether this context must compute the derived values, and then call occ_end_derived.
ENTRY int64_t occ_begin_derived(occ_context *self, int64_t bytes) {
    if (self->derived && self->derived->is_whole) return false;
    release_derived(self, self->derived); // what a failed run has left
    if ((self->derived = share_derived(self, NULL))) return false;
    if (!(self->derived = calloc(1, sizeof(derived))))
        FAIL(self, OCC_OUT_OF_MEMORY, "out of memory");
    *self->derived = (derived){.variant = self->variant, .place = self->place, .users = 1};
    reserve_tensor(self, &self->derived->buffer, bytes);
    return true;
}

// Of contexts that have computed them at once, the first to finish gives them to the others.
ENTRY void occ_end_derived(occ_context *self) {
    self->device->settle(self);
    derived *own = self->derived;
    self->derived = share_derived(self, own);
    release_derived(self, own);
}

ENTRY void *occ_reserve(occ_context *self, int64_t slot, int64_t element_bytes, int64_t rank,
                        const int64_t *shape) {
    int64_t bytes = checked_bytes(self, element_bytes, rank, shape);
    return reserve_tensor(self, &self->slots[slot], bytes);
}

ENTRY void *occ_allocate(occ_context *self, int64_t element_bytes, int64_t rank,
                         const int64_t *shape) {
    int64_t bytes = checked_bytes(self, element_bytes, rank, shape);
    heap_block **block = &self->heap;
    while (*block && (*block)->in_use) block = &(*block)->next;
    if (!*block && !(*block = calloc(1, sizeof **block)))
        FAIL(self, OCC_OUT_OF_MEMORY, "out of memory");
    (*block)->in_use = true;
    return reserve(self, &(*block)->buffer, bytes);
}

// Given NULL, releases everything.
ENTRY void occ_release(occ_context *self, const void *data) {
    for (heap_block *block = self->heap; block; block = block->next)
        if (!data || block->buffer.data == data) block->in_use = false;
}

ENTRY void *occ_reserve_output(occ_context *self, int64_t index, const int64_t *shape) {
    return place_output(self, index, shape);
}

ENTRY void *occ_reserve_next_state(occ_context *self, int64_t index, const int64_t *shape) {
    return place_next_state(self, index, shape);
}

ENTRY void occ_extend_state(occ_context *self, int64_t index, const int64_t *shape) {
    extend_state(self, index, shape);
}

// What seeded random numbers follow from. A run that fails does not count, so it can be repeated.
ENTRY int64_t occ_finished_runs(occ_context *self) { return self->finished_runs; }

// Asked for each time, so that a forked child does not repeat its parent's numbers.
ENTRY int64_t occ_entropy(occ_context *self) {
    int64_t bits;
    if (getentropy(&bits, sizeof bits))
        FAIL(self, OCC_CHECK_FAILED, "the system gives no random numbers: %s", strerror(errno));
    return bits;
}

// In a message, {} stands for the next of the two values, and {{}} for a pair of braces.
ENTRY _Noreturn void occ_fail(occ_context *self, int64_t message, int64_t a, int64_t b) {
    const char *rest = self->variant->messages[message], *hole;
    for (int filled = 0; (hole = strstr(rest, "{}"));) {
        bool is_escaped = hole > rest && hole[-1] == '{' && hole[2] == '}';
        append(self->message, "%.*s", (int)(hole - rest) - is_escaped, rest);
        if (is_escaped || filled == 2) append(self->message, "{}");
        else append(self->message, "%lld", (long long)(filled++ ? b : a));
        rest = hole + 2 + is_escaped;
    }
    FAIL(self, OCC_CHECK_FAILED, "%s", rest);
}

ENTRY void occ_parallel(occ_context *self, void (*task)(void *, int64_t, void *), void *closure,
                        int64_t count, int64_t scratch_bytes) {
    if (count <= 0) return;
    if (count > 1 && self->threads > 1 && !self->pool)
        self->pool = pool_create(self->threads);
    bool inline_only = count == 1 || !self->pool;

    // Whole pages each, because prefetchers run on into the next lines of a page.
    int64_t pages = scratch_bytes < 0 ? -1 : round_up(scratch_bytes, PAGE_BYTES) / PAGE_BYTES;
    int64_t shape[] = {inline_only ? 1 : self->threads, pages};
    char *scratch = reserve(self, &self->scratch, checked_bytes(self, PAGE_BYTES, 2, shape));

    if (inline_only) {
        for (int64_t index = 0; index < count; index++) task(closure, index, scratch);
        return;
    }
    for (int64_t first = 0, batch; first < count; first += batch) {
        batch = count - first < MAX_JOB_TASKS ? count - first : MAX_JOB_TASKS;
        pool_run(self->pool, (job){task, closure, first, scratch, pages * PAGE_BYTES}, batch);
    }
}
