// One run of a GPU program, on a device or emulated: what it holds, and how it fails.
//
// MLIR's `mgpu*` calls take no context and return no status. So each finds its run by the calling
// thread, and a failure jumps out of the program, after which the run releases what it held.
#pragma once
#include <pthread.h>
#include <stdlib.h>

#include "context.h"

typedef struct resource {
    struct resource *next;
    void *handle;
    void (*release)(void *);
} resource;

typedef struct run {
    struct run *next;
    pthread_t thread;
    occ_context *context;
    resource *held;
    void *program;     // of a run on Vulkan
    int64_t status[4]; // of an emulated model: as `queue` has it
} run;

// A list rather than a thread-local variable, which the JIT could not link.
static run *runs;
static pthread_mutex_t runs_lock = PTHREAD_MUTEX_INITIALIZER;

void occ_gpu_entry(occ_context *);
void *occ_reserve_output(occ_context *, int64_t index, const int64_t *shape);

static run *current_run(void) {
    pthread_mutex_lock(&runs_lock);
    run *found = runs;
    while (!pthread_equal(found->thread, pthread_self())) found = found->next;
    pthread_mutex_unlock(&runs_lock);
    return found;
}

#define STOP(status, ...) FAIL(current_run()->context, status, __VA_ARGS__)

static void *hold(void *handle, void (*release)(void *)) {
    run *self = current_run();
    resource *added = malloc(sizeof *added);
    if (!added) {
        release(handle);
        STOP(OCC_OUT_OF_MEMORY, "out of memory");
    }
    *added = (resource){self->held, handle, release};
    self->held = added;
    return handle;
}

// Returns the handle, which the run no longer answers for.
static void *let_go(void *handle) {
    resource **link = &current_run()->held;
    while (*link && (*link)->handle != handle) link = &(*link)->next;
    resource *found = *link;
    if (found) *link = found->next;
    free(found);
    return handle;
}

// Returns whether `body` succeeded. If not, the context has the status and the message.
static bool run_guarded(occ_context *context, void (*body)(occ_context *, void *), void *closure) {
    run self = {.thread = pthread_self(), .context = context};
    jmp_buf outer;
    memcpy(outer, context->on_failure, sizeof outer);
    pthread_mutex_lock(&runs_lock);
    self.next = runs;
    runs = &self;
    pthread_mutex_unlock(&runs_lock);

    volatile bool succeeded = false;
    if (!_setjmp(context->on_failure)) {
        body(context, closure);
        succeeded = true;
    }

    pthread_mutex_lock(&runs_lock);
    run **link = &runs;
    while (*link != &self) link = &(*link)->next;
    *link = self.next;
    pthread_mutex_unlock(&runs_lock);
    for (resource *each = self.held, *next; each; each = next) {
        next = each->next;
        each->release(each->handle);
        free(each);
    }
    memcpy(context->on_failure, outer, sizeof outer);
    return succeeded;
}

// Stands in for the program's own malloc, so that nothing outlives the run.
void *occ_gpu_malloc(size_t bytes) {
    void *data;
    if (posix_memalign(&data, 64, bytes ? bytes : 1))
        STOP(OCC_OUT_OF_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
    return hold(data, free);
}

void occ_gpu_free(void *data) { free(let_go(data)); }

_Noreturn void occ_gpu_fail(const char *message) { STOP(OCC_CHECK_FAILED, "%s", message); }

// Where the program may write the argument: in the output, which starts as a copy of the input.
static void *output_for(occ_context *self, int64_t input, int64_t output) {
    return output < 0 ? NULL : occ_reserve_output(self, output, self->inputs[input].shape);
}

static void run_program(occ_context *, void *);

void occ_main(occ_context *self) {
    if (!run_guarded(self, run_program, NULL)) abandon_run(self, self->status);
}
