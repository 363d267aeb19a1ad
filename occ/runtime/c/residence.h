// What the contexts of one model share on one GPU: the device, the kernels and the weights.
#pragma once
#include <unistd.h>

#ifdef OCC_VULKAN
#include "vulkan_commands.h"
#elif defined OCC_METAL
#include "metal_device.h"
#else
#include "driver_commands.h"
#endif

enum { KERNEL_BUCKETS = 256 };

typedef struct listed_kernel {
    struct listed_kernel *next;
    loaded_kernel kernel;
    bool is_loaded;
} listed_kernel;

typedef struct residence {
    struct residence *next;
    const variant *variant;
    int64_t place, users;
    pid_t process;
    gpu gpu;
    bool is_open, is_kept;
    listed_kernel *kernels[KERNEL_BUCKETS];
    int64_t uploaded;  // so many of the segments are whole
    block segments[]; // of the weights
} residence;

// Held while any of them changes. A run that fails lets go of it.
static pthread_mutex_t residences_lock = PTHREAD_MUTEX_INITIALIZER;
static residence *residences;

static residence *join_residence(occ_context *context, int64_t place) {
    const variant *variant = context->variant;
    residence *found = residences;
    while (found && !(found->variant == variant && found->place == place && found->is_open &&
                      !found->gpu.is_lost && found->process == getpid()))
        found = found->next;
    if (!found) {
        if (!(found = calloc(1, sizeof *found + variant->segment_count * sizeof(block))))
            FAIL(context, OCC_OUT_OF_MEMORY, "out of memory");
        *found = (residence){residences, variant, place, .process = getpid()};
        residences = found;
    }
    found->users++;
    return found;
}

static void leave_residence(residence *self) {
    if (--self->users) return;
    residence **link = &residences;
    while (*link != self) link = &(*link)->next;
    *link = self->next;
    for (int b = 0; b < KERNEL_BUCKETS; b++)
        for (listed_kernel *each = self->kernels[b], *next; each; each = next) {
            next = each->next;
            unload_kernel(&self->gpu, &each->kernel);
            free(each);
        }
    for (int64_t s = 0; s < self->variant->segment_count; s++)
        if (self->segments[s].address) free_block(&self->gpu, self->segments[s]);
    close_gpu(&self->gpu);
    free(self);
}

// A kernel is handed to the driver when it is first launched.
static const loaded_kernel *loaded(occ_context *context, residence *self, const kernel *source) {
    listed_kernel **link = &self->kernels[source->number % KERNEL_BUCKETS];
    while (*link && (*link)->kernel.source->number != source->number) link = &(*link)->next;
    if (!*link && !(*link = calloc(1, sizeof **link)))
        FAIL(context, OCC_OUT_OF_MEMORY, "out of memory");
    listed_kernel *found = *link;
    found->kernel.source = source;
    if (!found->is_loaded) load_kernel(context, &self->gpu, &found->kernel);
    found->is_loaded = true;
    return &found->kernel;
}
