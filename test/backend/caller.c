// Uses two models through their headers, as C or as C++. Usage: caller THREADS RUNS CYCLES
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "first.h"
#include "second.h"

enum { ROWS = 7, WIDTH = 16, COUNT = ROWS * WIDTH };
static int runs;
static float x[COUNT], z[COUNT];
static const int64_t shape[] = {ROWS, WIDTH};
static int64_t position = 2;

static void describe_inputs(occ_tensor *inputs) {
    occ_tensor all[] = {
        {x, OCC_FLOAT32, 2, shape}, {z, OCC_FLOAT32, 2, shape}, {&position, OCC_INT64, 0, NULL}};
    memcpy(inputs, all, sizeof all);
}

static void check(const occ_tensor *outputs, int power, float sign) {
    assert(outputs[0].rank == 2 && outputs[0].shape[0] == ROWS && outputs[2].shape[0] == 2);
    assert(*(int64_t *)outputs[1].data == 30);
    for (int i = 0; i < COUNT; i++) {
        float expected = x[i];
        for (int p = 0; p < power; p++) expected *= sign * (float)(i % WIDTH + 1);
        assert(((float *)outputs[0].data)[i] == expected);
    }
}

static void *run_repeatedly(void *count) {
    first_context *context = first_create(2);
    occ_tensor inputs[first_input_count], outputs[first_output_count];
    describe_inputs(inputs);
    memset(outputs, 0, sizeof outputs);
    for (int run = 0; run < *(int *)count; run++) {
        assert(first_run(context, inputs, outputs) == OCC_OK);
        check(outputs, 1, 1);
    }
    first_destroy(context);
    return NULL;
}

static void check_buffers(second_context *context) {
    occ_tensor inputs[3], outputs[3];
    describe_inputs(inputs);
    memset(outputs, 0, sizeof outputs);
    for (int power = 1; power <= 3; power++) { // each result is the next input
        assert(second_run(context, inputs, outputs) == OCC_OK);
        check(outputs, power, -1);
        inputs[0] = outputs[0];
    }

    float y[COUNT];
    const int64_t wrong[] = {ROWS - 1, WIDTH};
    occ_tensor own = {y, OCC_FLOAT32, 2, shape};
    describe_inputs(inputs);
    outputs[0] = own;
    assert(second_run(context, inputs, outputs) == OCC_OK && outputs[0].data == y);
    check(outputs, 1, -1);

#define REFUSES(change, status, words)                       \
    describe_inputs(inputs), outputs[0] = own, change;       \
    assert(second_run(context, inputs, outputs) == status && \
           strstr(second_error(context), words))
    REFUSES(outputs[0].shape = wrong, OCC_BAD_OUTPUT, "6 x 16, but the result is 7 x 16");
    REFUSES(outputs[0].dtype = OCC_INT32, OCC_BAD_OUTPUT, "needs 1 (float32)");
    REFUSES(outputs[0].data = z, OCC_BAD_OUTPUT, "overlaps input 'z'");
    REFUSES(inputs[1].data = NULL, OCC_BAD_INPUT, "'z' has NULL data");
    REFUSES(inputs[1].shape = NULL, OCC_BAD_INPUT, "'z' has a NULL shape");
    REFUSES(inputs[2].dtype = OCC_INT32, OCC_BAD_INPUT, "'index' has element type 6");
    assert(second_run(context, NULL, outputs) == OCC_BAD_INPUT);
}

int main(int argc, char **argv) {
    assert(argc == 4);
    int threads = atoi(argv[1]), cycles = atoi(argv[3]), once = 1;
    runs = atoi(argv[2]);
    for (int i = 0; i < COUNT; i++) x[i] = (float)i;

    second_context *context = second_create(0);
    if (!context) return puts(second_error(NULL)), 0;
    check_buffers(context);
    second_destroy(context);
    assert(!second_create(-1) && strstr(second_error(NULL), "threads"));
    assert(strstr(first_signature(), "\"name\": \"first\""));

    pthread_t ids[64];
    for (int t = 0; t < threads; t++) pthread_create(&ids[t], NULL, run_repeatedly, &runs);
    for (int t = 0; t < threads; t++) pthread_join(ids[t], NULL);
    for (int cycle = 0; cycle < cycles; cycle++) run_repeatedly(&once);
    return puts("ok"), 0;
}
