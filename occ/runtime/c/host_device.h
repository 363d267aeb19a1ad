// The device of a model that runs on the CPU, where everything is done as it is asked for.
#pragma once
#include "context.h"

static bool create_on_host(occ_context *self) {
    return buffer_reserve(&self->arena, self->variant->arena_bytes);
}

static buffer allocate_on_host(occ_context *self, size_t bytes) {
    buffer new = {0};
    reserve(self, &new, bytes);
    return new;
}

static void release_on_host(occ_context *self, buffer old) { free(old.data); }

static void move_on_host(occ_context *self, char *to, const char *from, size_t bytes) {
    if (bytes && from) memmove(to, from, bytes);
    else if (bytes) memset(to, 0, bytes);
}

static void *input_on_host(occ_context *self, int64_t index) { return self->inputs[index].data; }
static void *output_on_host(occ_context *self, int64_t index, span place) { return place.data; }
static void do_nothing(occ_context *self) {}

static const device host_device = {
    create_on_host, do_nothing,    allocate_on_host, do_nothing, release_on_host, move_on_host,
    do_nothing,     input_on_host, output_on_host,   do_nothing, do_nothing,
};
