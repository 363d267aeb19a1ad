// Runs the model that it is linked with.
// Inputs come from stdin as int64 dtype, rank, bytes and dims, then the data. Each output's element
// size follows them, and outputs go to stdout as int64 dims, then the data.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

static void *take(size_t bytes) {
    void *data = malloc(bytes + 1);
    if (fread(data, 1, bytes, stdin) != bytes) abort();
    return data;
}

int main(void) {
    static occ_tensor inputs[model_input_count + 1], outputs[model_output_count + 1];
    for (int i = 0; i < model_input_count; i++) {
        int64_t *head = take(3 * 8), *shape = take(head[1] * 8);
        inputs[i] = (occ_tensor){take(head[2]), head[0], head[1], shape};
    }
    model_context *context = model_create(3);
    if (!context || model_run(context, inputs, outputs))
        return fputs(model_error(context), stderr), 1;
    for (int o = 0; o < model_output_count; o++) {
        int64_t bytes = *(int64_t *)take(8);
        for (int d = 0; d < outputs[o].rank; d++) bytes *= outputs[o].shape[d];
        fwrite(outputs[o].shape, 8, outputs[o].rank, stdout);
        fwrite(outputs[o].data, 1, bytes, stdout);
    }
    model_destroy(context);
}
