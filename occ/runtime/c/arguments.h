// Checks the caller's tensors against the model's signature.
#pragma once
#include "context.h"

static void check_type_and_rank(occ_context *self, int status, const tensor_spec *spec,
                                const occ_tensor *given) {
    const char *role = status == OCC_BAD_INPUT ? "input" : "the buffer for output";
    if (given->dtype != spec->dtype)
        FAIL(self, status, "%s '%s' has element type %d, but the model needs %d (%s)", role,
             spec->name, given->dtype, (int)spec->dtype, spec->type_name);
    if (given->rank != spec->rank)
        FAIL(self, status, "%s '%s' has rank %d, but the model needs rank %d (%s)", role,
             spec->name, given->rank, (int)spec->rank, spec->shape_text);
    if (given->rank && !given->shape)
        FAIL(self, status, "%s '%s' has a NULL shape", role, spec->name);
    if ((uintptr_t)given->data % (spec->element_bytes > 8 ? 8 : spec->element_bytes))
        FAIL(self, status, "%s '%s' is not aligned to its element type", role, spec->name);
}

static const char *first_input_with(const model *model, int64_t dim) {
    for (const tensor_spec *spec = model->inputs;; spec++)
        for (int64_t d = 0; d < spec->rank; d++)
            if (spec->dims[d] == dim) return spec->name;
}

static void check_input(occ_context *self, const tensor_spec *spec, const occ_tensor *given) {
    check_type_and_rank(self, OCC_BAD_INPUT, spec, given);
    int64_t bytes = tensor_bytes(spec->element_bytes, spec->rank, given->shape);
    if (bytes < 0)
        FAIL(self, OCC_BAD_INPUT, "input '%s' has the impossible shape %s", spec->name,
             describe_shape(spec->rank, given->shape).text);
    if (bytes && !given->data) FAIL(self, OCC_BAD_INPUT, "input '%s' has NULL data", spec->name);

    for (int64_t d = 0; d < spec->rank; d++) {
        int64_t size = given->shape[d], symbol = -1 - spec->dims[d];
        if (symbol < 0) {
            if (size != spec->dims[d])
                FAIL(self, OCC_BAD_INPUT, "input '%s' has shape %s, but the model needs %s",
                     spec->name, describe_shape(spec->rank, given->shape).text, spec->shape_text);
        } else if (self->sizes[symbol] < 0) {
            self->sizes[symbol] = size;
        } else if (self->sizes[symbol] != size) {
            FAIL(self, OCC_BAD_INPUT, "dimension '%s' is %lld in input '%s', but %lld in input '%s'",
                 self->model->symbols[symbol], (long long)self->sizes[symbol],
                 first_input_with(self->model, spec->dims[d]), (long long)size, spec->name);
        }
    }
}

// Checks the inputs, and binds the symbolic dimensions to their sizes.
static void check_inputs(occ_context *self) {
    const model *model = self->model;
    if (model->input_count && !self->inputs) FAIL(self, OCC_BAD_INPUT, "the inputs are NULL");
    if (model->output_count && !self->outputs) FAIL(self, OCC_BAD_OUTPUT, "the outputs are NULL");
    for (int64_t s = 0; s < model->symbol_count; s++) self->sizes[s] = -1;
    for (int64_t i = 0; i < model->input_count; i++)
        check_input(self, &model->inputs[i], &self->inputs[i]);
}

static const tensor_spec *input_overlapping(occ_context *self, const void *data, size_t bytes) {
    uintptr_t begin = (uintptr_t)data;
    for (int64_t i = 0; bytes && i < self->model->input_count; i++) {
        const tensor_spec *spec = &self->model->inputs[i];
        uintptr_t other = (uintptr_t)self->inputs[i].data;
        if (other >= begin + bytes) continue;
        int64_t other_bytes = tensor_bytes(spec->element_bytes, spec->rank, self->inputs[i].shape);
        if (other_bytes && begin < other + other_bytes) return spec;
    }
    return NULL;
}

static bool is_an_input(occ_context *self, const owned_tensor *owned) {
    for (int64_t i = 0; i < self->model->input_count; i++)
        if (self->inputs[i].shape == owned->shape) return true;
    return input_overlapping(self, owned->buffer.data, owned->buffer.capacity);
}

static void check_output(occ_context *self, const tensor_spec *spec, const occ_tensor *given,
                         const int64_t *shape, int64_t bytes) {
    check_type_and_rank(self, OCC_BAD_OUTPUT, spec, given);
    if (spec->rank && memcmp(given->shape, shape, spec->rank * sizeof *shape))
        FAIL(self, OCC_BAD_OUTPUT, "the buffer for output '%s' has shape %s, but the result is %s",
             spec->name, describe_shape(spec->rank, given->shape).text,
             describe_shape(spec->rank, shape).text);
    const tensor_spec *input = input_overlapping(self, given->data, bytes);
    if (input)
        FAIL(self, OCC_BAD_OUTPUT, "the buffer for output '%s' overlaps input '%s'", spec->name,
             input->name);
}
