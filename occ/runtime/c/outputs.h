// Where a run puts each output: in the caller's buffer, or in a frame of the context's.
#pragma once
#include "arguments.h"
#include "frames.h"

// These take a position among the outputs of the entry that is running.
static const tensor_spec *output_spec(const occ_context *self, int64_t index) {
    return &self->model->outputs[self->entry->first_output + index];
}

static output_state *output_state_of(const occ_context *self, int64_t index) {
    return &self->output_states[self->entry->first_output + index];
}

static void check_apart(occ_context *self, const tensor_spec *spec, span place) {
    const model *model = self->model;
    for (int64_t i = 0; i < self->entry->input_count; i++)
        if (overlap(place, input_span(self, i)))
            FAIL(self, OCC_BAD_OUTPUT, "the buffer for output '%s' overlaps input '%s'", spec->name,
                 self->input_specs[i].name);
    for (int64_t o = 0; o < model->output_count; o++) {
        const output_state *other = &self->output_states[o];
        if (overlap(place, other->place))
            FAIL(self, OCC_BAD_OUTPUT, "the buffer for output '%s' overlaps that for output '%s'",
                 spec->name, model->outputs[o].name);
        for (const frame *each = other->frames; each; each = each->next)
            if (overlap(place, frame_span(each)))
                FAIL(self, OCC_BAD_OUTPUT, "the buffer for output '%s' is the context's own memory",
                     spec->name);
    }
}

static void check_buffer(occ_context *self, const tensor_spec *spec, const occ_tensor *given,
                         const int64_t *shape, int64_t bytes) {
    check_type_and_rank(self, OCC_BAD_OUTPUT, spec, given);
    if (spec->rank && memcmp(given->shape, shape, spec->rank * sizeof *shape))
        FAIL(self, OCC_BAD_OUTPUT, "the buffer for output '%s' has shape %s, but the result is %s",
             spec->name, describe_shape(spec->rank, given->shape).text,
             describe_shape(spec->rank, shape).text);
    check_apart(self, spec, (span){given->data, bytes});
}

// What a run has filled in stands for NULL, so a caller's loop need not reset it.
static bool is_callers_buffer(const output_state *state, const occ_tensor *given) {
    return given->data && !points_into_a_frame(given) &&
           !has_frame_at(state->frames, given->data) && !has_frame_at(state->retired, given->data);
}

static bool holds_an_input(occ_context *self, frame *frame) {
    for (int64_t i = 0; i < self->entry->input_count; i++)
        if (self->inputs[i].shape == frame_shape(frame) ||
            overlap(frame_span(frame), input_span(self, i)))
            return true;
    return false;
}

static frame *choose_frame(occ_context *self, output_state *state, int64_t rank, size_t bytes) {
    frame **link = NULL;
    for (frame **each = &state->frames; *each; each = &(*each)->next) {
        if (holds_an_input(self, *each)) continue;
        if (bytes <= (*each)->capacity) return *each;
        link = each;
    }
    size_t capacity = bytes;
    if (link) {
        frame *outgrown = *link;
        capacity = grown(outgrown->capacity, bytes);
        *link = outgrown->next;
        frame_retire(outgrown, &state->retired);
    }
    frame *added = frame_create(rank, capacity);
    if (!added) FAIL(self, OCC_OUT_OF_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
    added->next = state->frames;
    return state->frames = added;
}

static void *place_output(occ_context *self, int64_t index, const int64_t *shape) {
    const tensor_spec *spec = output_spec(self, index);
    const occ_tensor *given = &self->outputs[index];
    output_state *state = output_state_of(self, index);
    int64_t bytes = checked_bytes(self, spec->element_bytes, spec->rank, shape);
    *state = (output_state){state->frames, state->retired};
    if (is_callers_buffer(state, given)) {
        check_buffer(self, spec, given, shape, bytes);
        state->place = (span){given->data, bytes};
    } else {
        state->chosen = choose_frame(self, state, spec->rank, bytes);
        for (int64_t d = 0; d < spec->rank; d++) frame_shape(state->chosen)[d] = shape[d];
        state->place = (span){frame_span(state->chosen).data, bytes};
    }
    return state->computed_at = self->device->output(self, index, state->place);
}

static void begin_outputs(occ_context *self) {
    for (int64_t o = 0; o < self->model->output_count; o++) {
        output_state *state = &self->output_states[o];
        *state = (output_state){state->frames, state->retired};
        for (const frame *each = state->retired; each; each = each->next)
            for (int64_t i = 0; i < self->entry->input_count; i++)
                if (overlap(frame_span(each), input_span(self, i)))
                    FAIL(self, OCC_BAD_INPUT,
                         "input '%s' is a result that a later run has replaced",
                         self->input_specs[i].name);
    }
}

// The structs change only once the run has succeeded, because they may be the inputs' too.
static void fill_in_outputs(occ_context *self) {
    for (int64_t o = 0; o < self->entry->output_count; o++) {
        const tensor_spec *spec = output_spec(self, o);
        const output_state *state = output_state_of(self, o);
        if (!state->chosen) continue;
        const int64_t *shape = frame_shape(state->chosen);
        self->outputs[o] = (occ_tensor){state->place.data, spec->dtype, spec->rank, shape};
    }
}
