// Tensors that a context keeps from one run to the next.
//
// A run either builds a tensor's next value beside the present one, or changes it where it lies.
// Shapes change only once the run has succeeded. So a failed run leaves no trace, unless it has
// overwritten an element.
#pragma once
#include "arguments.h"

static const tensor_spec *state_spec(const occ_context *self, int64_t index) {
    return &self->model->state[index].tensor;
}

static int64_t state_bytes(occ_context *self, int64_t index, const int64_t *shape) {
    const tensor_spec *spec = state_spec(self, index);
    return checked_bytes(self, spec->element_bytes, spec->rank, shape);
}

static void reset_state(occ_context *self) {
    for (int64_t s = 0; s < self->model->state_count; s++) self->state[s].is_set = false;
    self->state_is_spoilt = self->has_started = false;
}

static bool allocate_state(occ_context *self) {
    if (!(self->state = calloc(self->model->state_count + 1, sizeof *self->state))) return false;
    for (int64_t s = 0; s < self->model->state_count; s++) {
        kept_tensor *kept = &self->state[s];
        int64_t rank = state_spec(self, s)->rank;
        if (!(kept->shape = calloc(2 * rank + 1, sizeof(int64_t)))) return false;
        kept->next_shape = kept->shape + rank;
    }
    return true;
}

static void free_state(occ_context *self) {
    for (int64_t s = 0; self->state && s < self->model->state_count; s++) {
        release_tensor(self, &self->state[s].now);
        release_tensor(self, &self->state[s].next);
        free(self->state[s].shape);
    }
    free(self->state);
}

static void bind_kept_sizes(occ_context *self, const tensor_spec *spec, const int64_t *shape) {
    for (int64_t d = 0; d < spec->rank; d++) {
        int64_t symbol = -1 - spec->dims[d];
        if (symbol < 0) continue;
        if (self->sizes[symbol] >= 0 && self->sizes[symbol] != shape[d])
            FAIL(self, OCC_BAD_INPUT,
                 "dimension '%s' is %lld in this run, but %lld in state '%s': reset the context",
                 self->model->symbols[symbol], (long long)self->sizes[symbol], (long long)shape[d],
                 spec->name);
        self->sizes[symbol] = shape[d];
    }
}

// A dimension that nothing has given a size is empty.
static void fill_with_zeros(occ_context *self, int64_t index) {
    const tensor_spec *spec = state_spec(self, index);
    kept_tensor *kept = &self->state[index];
    for (int64_t d = 0; d < spec->rank; d++)
        kept->shape[d] = spec->dims[d] < 0 ? self->sizes[-1 - spec->dims[d]] : spec->dims[d];
    int64_t bytes = state_bytes(self, index, kept->shape);
    self->device->move(self, reserve_tensor(self, &kept->now, bytes), NULL, bytes);
}

// Comes after the inputs have bound their dimensions.
static void begin_state(occ_context *self) {
    const model *model = self->model;
    for (int64_t s = 0; s < model->state_count; s++) {
        self->state[s].change = UNCHANGED;
        if (self->state[s].is_set) bind_kept_sizes(self, state_spec(self, s), self->state[s].shape);
    }
    for (int64_t s = 0; s < model->symbol_count; s++)
        if (self->sizes[s] < 0) self->sizes[s] = 0;
    for (int64_t s = 0; s < model->state_count; s++)
        if (!self->state[s].is_set) fill_with_zeros(self, s);
}

static void *place_next_state(occ_context *self, int64_t index, const int64_t *shape) {
    kept_tensor *kept = &self->state[index];
    memcpy(kept->next_shape, shape, state_spec(self, index)->rank * sizeof *shape);
    kept->change = REPLACED;
    return reserve_tensor(self, &kept->next, state_bytes(self, index, shape));
}

// Changes the first dimension. What that adds is zero.
static void extend_state(occ_context *self, int64_t index, const int64_t *shape) {
    kept_tensor *kept = &self->state[index];
    size_t old = state_bytes(self, index, kept->shape), bytes = state_bytes(self, index, shape);
    if (bytes > kept->now.capacity) {
        size_t doubled = 2 * kept->now.capacity;
        char *larger = reserve_tensor(self, &kept->next, bytes > doubled ? bytes : doubled);
        self->device->move(self, larger, kept->now.data, old);
        self->device->settle(self);
        release_tensor(self, &kept->now);
        kept->now = kept->next;
        kept->next = (buffer){0};
    }
    if (bytes > old) self->device->move(self, kept->now.data + old, NULL, bytes - old);
    memcpy(kept->next_shape, shape, state_spec(self, index)->rank * sizeof *shape);
    kept->change = EXTENDED;
}

static void overwrite_state(occ_context *self, int64_t index) {
    kept_tensor *kept = &self->state[index];
    if (kept->change == UNCHANGED) kept->change = OVERWRITTEN;
    self->state_is_spoilt |= kept->is_set; // until the run succeeds
}

static void commit_state(occ_context *self) {
    for (int64_t s = 0; s < self->model->state_count; s++) {
        kept_tensor *kept = &self->state[s];
        kept->is_set |= kept->change != UNCHANGED;
        if (kept->change == EXTENDED || kept->change == REPLACED)
            memcpy(kept->shape, kept->next_shape, state_spec(self, s)->rank * sizeof(int64_t));
        if (kept->change == REPLACED) {
            buffer old = kept->now;
            kept->now = kept->next;
            kept->next = old;
        }
    }
    self->state_is_spoilt = false;
}

static void check_unspoilt(occ_context *self) {
    if (self->state_is_spoilt)
        FAIL(self, OCC_CHECK_FAILED, "a failed run has changed a part of the state");
}

static void shorten(occ_context *self, int64_t index, int64_t axis, int64_t length) {
    const tensor_spec *spec = state_spec(self, index);
    kept_tensor *kept = &self->state[index];
    int64_t step = tensor_bytes(spec->element_bytes, spec->rank - axis - 1, kept->shape + axis + 1);
    int64_t runs = step ? tensor_bytes(1, axis, kept->shape) : 0;
    for (int64_t run = 1; run < runs; run++)
        self->device->move(self, kept->now.data + run * length * step,
                           kept->now.data + run * kept->shape[axis] * step, length * step);
    kept->shape[axis] = length;
}

static void rewind_state(occ_context *self, int64_t length) {
    const model *model = self->model;
    int64_t held = -1;
    check_unspoilt(self);
    for (int64_t s = 0; s < model->state_count; s++) {
        if (model->state[s].axis < 0) continue;
        int64_t own = self->state[s].is_set ? self->state[s].shape[model->state[s].axis] : 0;
        if (held >= 0 && own != held)
            FAIL(self, OCC_BAD_INPUT, "cannot rewind: the state has lengths of both %lld and %lld",
                 (long long)held, (long long)own);
        held = own;
    }
    if (held < 0) FAIL(self, OCC_BAD_INPUT, "cannot rewind: this model's state does not only grow");
    if (length < 0 || length > held)
        FAIL(self, OCC_BAD_INPUT, "cannot rewind to a length of %lld: the state's is %lld",
             (long long)length, (long long)held);
    for (int64_t s = 0; s < model->state_count; s++)
        if (model->state[s].axis >= 0 && self->state[s].is_set)
            shorten(self, s, model->state[s].axis, length);
}
