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

static const char *first_input_with(const occ_context *self, int64_t dim) {
    for (const tensor_spec *spec = self->input_specs;; spec++)
        for (int64_t d = 0; d < spec->rank; d++)
            if (spec->dims[d] == dim) return spec->name;
}

// Returns its size in bytes.
static int64_t check_input(occ_context *self, const tensor_spec *spec, const occ_tensor *given) {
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
            FAIL(self, OCC_BAD_INPUT,
                 "dimension '%s' is %lld in input '%s', but %lld in input '%s'",
                 self->model->symbols[symbol], (long long)self->sizes[symbol],
                 first_input_with(self, spec->dims[d]), (long long)size, spec->name);
        }
    }
    return bytes;
}

// Checks the inputs, and binds the symbolic dimensions to their sizes.
static void check_inputs(occ_context *self) {
    const entry *entry = self->entry;
    if (entry->input_count && !self->inputs) FAIL(self, OCC_BAD_INPUT, "the inputs are NULL");
    if (entry->output_count && !self->outputs) FAIL(self, OCC_BAD_OUTPUT, "the outputs are NULL");
    for (int64_t s = 0; s < self->model->symbol_count; s++) self->sizes[s] = -1;
    for (int64_t i = 0; i < entry->input_count; i++)
        self->input_bytes[i] = check_input(self, &self->input_specs[i], &self->inputs[i]);
}

static span input_span(occ_context *self, int64_t index) {
    return (span){self->inputs[index].data, self->input_bytes[index]};
}
