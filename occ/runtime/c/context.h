// A context, and how a run fails.
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "buffer.h"
#include "model.h"
#include "pool.h"

enum { SHAPE_TEXT_BYTES = 256 };

typedef struct {
    struct frame *frames;  // several, if results have come back as inputs
    struct frame *retired; // those that results have outgrown
    struct frame *chosen;  // by this run, unless the caller has given a buffer
    span place;            // where this run leaves it
    void *computed_at;     // which on a GPU may be elsewhere
} output_state;

typedef struct {
    buffer now, next;
    int64_t *shape, *next_shape;
    bool is_set; // by a run since the last reset
    enum { UNCHANGED, OVERWRITTEN, EXTENDED, REPLACED } change; // by this run
} kept_tensor;

// Memory that foreign code allocates. The context keeps it, so a failed run loses nothing.
typedef struct heap_block {
    struct heap_block *next;
    buffer buffer;
    bool in_use;
} heap_block;

// Where a model's tensors lie. What it is asked to do happens in order, but perhaps later.
typedef struct device {
    bool (*create)(occ_context *); // false if there is no memory
    void (*destroy)(occ_context *);
    buffer (*allocate)(occ_context *, size_t bytes);
    void (*settle)(occ_context *);          // waits until everything is done
    void (*release)(occ_context *, buffer); // only once that is so
    void (*move)(occ_context *, char *to, const char *from, size_t bytes); // from NULL: zeros
    void (*begin)(occ_context *);
    void *(*input)(occ_context *, int64_t index);
    void *(*output)(occ_context *, int64_t index, span place);
    void (*finish)(occ_context *); // after which the outputs are in their places
    void (*abandon)(occ_context *);
} device;

struct occ_context {
    const model *model;
    const variant *variant;
    const device *device;
    void *device_state;
    const void *place; // is the same for contexts that can share tensors
    const char *weights;
    char *weights_mapping;
    struct derived *derived;

    // A Mac's other devices each have a context of their own, made when they are first asked for.
    occ_context *next_sibling;
    occ_context *last_used; // of those and this one, since the last reset

    int threads;
    pool *pool; // started by the first parallel loop

    buffer arena, scratch, *slots;
    heap_block *heap;
    int64_t *sizes, *input_bytes;
    output_state *output_states;

    kept_tensor *state;
    bool has_started, state_is_spoilt;

    int64_t entry_number;
    const entry *entry;
    const tensor_spec *input_specs; // the entry's
    const occ_tensor *inputs;
    occ_tensor *outputs;
    int64_t finished_runs;
    int status;
    jmp_buf on_failure;
    char message[MESSAGE_BYTES];
};

__attribute__((format(printf, 2, 3))) static void append(char message[MESSAGE_BYTES],
                                                         const char *format, ...) {
    size_t used = strlen(message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + used, MESSAGE_BYTES - used, format, arguments);
    va_end(arguments);
}

static _Noreturn void abandon_run(occ_context *self, int status) {
    self->status = status;
    _longjmp(self->on_failure, 1);
}

#define FAIL(self, status, ...) (append((self)->message, __VA_ARGS__), abandon_run(self, status))

typedef struct {
    char text[SHAPE_TEXT_BYTES];
} shape_text;

static shape_text describe_shape(int64_t rank, const int64_t *shape) {
    shape_text result = {"a scalar"};
    size_t used = 0;
    for (int64_t d = 0; d < rank && used < SHAPE_TEXT_BYTES; d++)
        used += snprintf(result.text + used, SHAPE_TEXT_BYTES - used, d ? " x %lld" : "%lld",
                         (long long)shape[d]);
    return result;
}

// Negative if no tensor can have this shape.
static int64_t tensor_bytes(int64_t element_bytes, int64_t rank, const int64_t *shape) {
    bool empty = false, overflow = false;
    int64_t bytes = element_bytes;
    for (int64_t d = 0; d < rank; d++) {
        if (shape[d] < 0) return -1;
        empty |= !shape[d];
        overflow |= __builtin_mul_overflow(bytes, shape[d], &bytes);
    }
    return empty ? 0 : overflow ? -1 : bytes;
}

static int64_t checked_bytes(occ_context *self, int64_t element_bytes, int64_t rank,
                             const int64_t *shape) {
    int64_t bytes = tensor_bytes(element_bytes, rank, shape);
    if (bytes < 0)
        FAIL(self, OCC_CHECK_FAILED, "these inputs give a tensor the impossible shape %s",
             describe_shape(rank, shape).text);
    return bytes;
}

static void *reserve(occ_context *self, buffer *buffer, int64_t bytes) {
    if (!buffer_reserve(buffer, bytes))
        FAIL(self, OCC_OUT_OF_MEMORY, "out of memory: cannot allocate %lld bytes",
             (long long)bytes);
    return buffer->data;
}

static void release_tensor(occ_context *self, buffer *old) {
    if (old->data) self->device->release(self, *old);
    *old = (buffer){0};
}

// As `reserve`, on the model's device.
static void *reserve_tensor(occ_context *self, buffer *buffer, size_t bytes) {
    if (buffer->data && bytes <= buffer->capacity) return buffer->data;
    size_t capacity = grown(buffer->capacity, bytes);
    if (buffer->data) self->device->settle(self);
    release_tensor(self, buffer);
    return (*buffer = self->device->allocate(self, capacity)).data;
}
