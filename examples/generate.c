/* Continues a text of token ids greedily, with a language model that was compiled as chat.so:
 *
 *     occ compile HuggingFaceTB/SmolLM2-135M-Instruct --quantize int4 -o chat.so
 *     cc -I. generate.c ./chat.so -o generate
 *     ./generate 16 504 6376 314
 */
#include <stdio.h>
#include <stdlib.h>

#include "chat.h"

static int64_t likeliest(const occ_tensor *logits) {
    const float *scores = logits->data;
    int64_t best = 0;
    for (int64_t token = 1; token < logits->shape[1]; token++)
        if (scores[token] > scores[best]) best = token;
    return best;
}

int main(int argc, char **argv) {
    if (argc < 3) return fprintf(stderr, "usage: %s COUNT ID...\n", argv[0]), 2;
    int64_t ids[argc], shape[] = {1, argc - 2};
    for (int k = 2; k < argc; k++) ids[k - 2] = atoll(argv[k]);

    chat_context *context = chat_create(0);
    if (!context) return fprintf(stderr, "%s\n", chat_error(NULL)), 1;
    occ_tensor inputs[chat_input_count], outputs[chat_output_count] = {0};
    inputs[chat_input_input_ids] = (occ_tensor){ids, OCC_INT64, 2, shape};

    int status = OCC_OK;
    for (int left = atoi(argv[1]); left > 0; left--) {
        if ((status = chat_run(context, inputs, outputs))) break;
        /* The context holds the text so far, so the next run takes only the new token. */
        ids[0] = likeliest(&outputs[chat_output_logits]);
        shape[1] = 1;
        printf("%lld\n", (long long)ids[0]);
    }
    if (status) fprintf(stderr, "%s\n", chat_error(context));
    chat_destroy(context);
    return status != OCC_OK;
}
