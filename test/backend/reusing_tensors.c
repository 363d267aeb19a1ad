// Hands the structs that runs have filled in to other runs. Usage: reusing_tensors ROUNDS
// The models compute y = x * scale + z, where the first column's scale is 1, or -1 in the second.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "first.h"
#include "second.h"

enum { WIDTH = 16, SMALL = 2, MEDIUM = 40, LARGE = 5000 };
typedef struct {
    occ_tensor at[3];
} tensors;

static float ones[LARGE * WIDTH];
static const int64_t shapes[][2] = {{SMALL, WIDTH}, {MEDIUM, WIDTH}, {LARGE, WIDTH}};
static const int64_t *const small = shapes[0], *const medium = shapes[1], *const large = shapes[2];
static int64_t position = 2;
static int rounds;

static tensors inputs_of(const int64_t *shape) {
    occ_tensor x = {ones, OCC_FLOAT32, 2, shape};
    return (tensors){{x, x, {&position, OCC_INT64, 0, NULL}}};
}

static void check(occ_tensor y, const int64_t *shape, float first_column) {
    assert(y.dtype == OCC_FLOAT32 && y.rank == 2 && y.shape[0] == shape[0]);
    for (int row = 0; row < shape[0]; row++) assert(((float *)y.data)[row * WIDTH] == first_column);
}

static void run(first_context *context, const int64_t *shape, tensors *outputs) {
    tensors inputs = inputs_of(shape);
    assert(first_run(context, inputs.at, outputs->at) == OCC_OK);
    check(outputs->at[0], shape, 2);
}

static void structs_take_turns(first_context *context) {
    tensors a = {0}, b = {0};
    run(context, small, &a), run(context, large, &b), run(context, large, &a);
    for (int round = 0; round < rounds; round++)
        run(context, small, &b), run(context, large, &a), run(context, medium, &a);
}

static void structs_change_places(first_context *context) {
    tensors a = {0};
    run(context, small, &a);
    tensors swapped = {{a.at[2], a.at[0], a.at[0]}};
    run(context, medium, &swapped);
    assert(*(int64_t *)swapped.at[1].data == 30);
}

static void inputs_are_the_outputs(first_context *context) {
    tensors t = {0};
    run(context, medium, &t);
    float expected = 2;
    for (int round = 0; round < rounds; round++) {
        // All three inputs are results of the last run: y twice, and `picked` as the index.
        t = (tensors){{t.at[0], t.at[0], t.at[1]}};
        tensors before = t;
        assert(first_run(context, t.at, t.at) == OCC_CHECK_FAILED);
        assert(!memcmp(&t, &before, sizeof t));
        *(int64_t *)t.at[2].data = 2;
        assert(first_run(context, t.at, t.at) == OCC_OK);
        check(t.at[0], medium, expected *= 2);
        assert(*(int64_t *)t.at[1].data == 30 && t.at[2].shape[0] == 2);
    }
}

static void the_last_two_results_are_the_inputs(first_context *context) {
    tensors inputs = inputs_of(medium), outputs = {0};
    float older = 1, old = 1;
    for (int round = 0; round < 2 + rounds; round++) {
        assert(first_run(context, inputs.at, outputs.at) == OCC_OK);
        check(inputs.at[0], medium, old), check(inputs.at[1], medium, older);
        check(outputs.at[0], medium, old + older);
        inputs.at[1] = inputs.at[0], inputs.at[0] = outputs.at[0];
        float sum = old + older;
        older = old, old = sum;
    }
}

static void a_replaced_result_is_no_input(first_context *context) {
    tensors a = {0}, b = {0}, inputs = inputs_of(small);
    run(context, small, &a), run(context, large, &b);
    inputs.at[1] = a.at[0];
    assert(first_run(context, inputs.at, b.at) == OCC_BAD_INPUT);
    assert(strstr(first_error(context), "input 'z' is a result that a later run has replaced"));
}

static void a_buffer_keeps_the_contexts_shape(first_context *context) {
    static float y[MEDIUM * WIDTH];
    tensors a = {0};
    run(context, medium, &a);
    a.at[0].data = y;
    run(context, medium, &a);
    assert(a.at[0].data == y);
}

static void buffers_overlap(first_context *context) {
    static int64_t memory[SMALL * WIDTH];
    tensors inputs = inputs_of(small), a = {0};
    tensors own = {{{memory, OCC_FLOAT32, 2, small}, {memory + 15, OCC_INT64, 0, NULL}, {0}}};
    assert(first_run(context, inputs.at, own.at) == OCC_BAD_OUTPUT);
    assert(strstr(first_error(context), "output 'picked' overlaps that for output 'y'"));
    own.at[1].data = memory + 16;
    run(context, small, &own);

    run(context, large, &a);
    own.at[0].data = (float *)a.at[0].data + WIDTH;
    assert(first_run(context, inputs.at, own.at) == OCC_BAD_OUTPUT);
    assert(strstr(first_error(context), "output 'y' is the context's own memory"));
}

static void structs_pass_between_contexts(first_context *context) {
    first_context *other = first_create(1);
    tensors a = {0};
    run(other, medium, &a);
    tensors kept = a, inputs = inputs_of(medium);
    inputs.at[0] = a.at[0];
    assert(first_run(context, inputs.at, a.at) == OCC_OK);
    check(a.at[0], medium, 3), check(kept.at[0], medium, 2);
    run(other, large, &a);
    first_destroy(other);
    run(context, large, &a);

    second_context *another_models = second_create(1);
    assert(second_run(another_models, inputs_of(small).at, a.at) == OCC_OK);
    check(a.at[0], small, 0);
    second_destroy(another_models);
    run(context, small, &a);
}

int main(int argc, char **argv) {
    assert(argc == 2);
    rounds = atoi(argv[1]);
    for (int i = 0; i < LARGE * WIDTH; i++) ones[i] = 1;
    void (*const cases[])(first_context *) = {
        structs_take_turns,
        structs_change_places,
        inputs_are_the_outputs,
        the_last_two_results_are_the_inputs,
        a_replaced_result_is_no_input,
        a_buffer_keeps_the_contexts_shape,
        buffers_overlap,
        structs_pass_between_contexts,
    };
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        first_context *context = first_create(2);
        cases[k](context);
        first_destroy(context);
    }
    return puts("ok"), 0;
}
