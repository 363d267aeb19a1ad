/* Reads a 16x16 picture drawn with '#' and '.', and says which shape it is. */
#include <stdio.h>

#include "shapes.h"

enum { SIDE = 16, CLASSES = 4 };
static const char *const NAMES[CLASSES] = {"dash", "bar", "plus", "cross"};

int main(void) {
    float pixels[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) {
        char pixel;
        if (scanf(" %c", &pixel) != 1) {
            fprintf(stderr, "usage: classify < PICTURE\n");
            return 2;
        }
        pixels[i] = pixel == '#';
    }

    shapes_context *context = shapes_create(0);
    if (!context) {
        fprintf(stderr, "%s\n", shapes_error(NULL));
        return 1;
    }
    const int64_t shape[] = {1, 1, SIDE, SIDE};
    const occ_tensor input = {pixels, OCC_FLOAT32, 4, shape};
    occ_tensor output = {0}; /* the context supplies the memory */
    const int status = shapes_run(context, &input, &output);
    if (status == OCC_OK) {
        const float *probabilities = output.data;
        int best = 0;
        for (int i = 1; i < CLASSES; i++)
            if (probabilities[i] > probabilities[best]) best = i;
        printf("%s %.2f\n", NAMES[best], probabilities[best]);
    } else {
        fprintf(stderr, "%s\n", shapes_error(context));
    }
    shapes_destroy(context);
    return status != OCC_OK;
}
