// What a run asks of a GPU, as a list that each driver's code carries out.
#pragma once
#include "context.h"

// As occ/passes/gpu/record_launches.py lays it out.
typedef struct {
    int64_t number, threads, workgroup_bytes, image_bytes;
    int64_t buffers;   // a bit for each of the first arguments that is an address
    int64_t matrix[3]; // the shape of the target's matrix instruction
    char name[96];
    char image[]; // PTX, a code object, SPIR-V or Metal's source
} kernel;

// Memory of the device's. The host can reach it too if `mapped` is set.
typedef struct {
    char *address, *mapped;
} block;

// A launch, or a copy from words[1] to words[0] of words[2] bytes. Each waits for the one before.
typedef struct {
    const struct loaded_kernel *kernel;
    int64_t grid[3], count, words[];
} command;

typedef struct {
    char *data;
    size_t bytes, capacity;
} list;

// What a driver knows of a kernel. The rest is 0.
typedef struct {
    int64_t registers, resident_threads, most_resident_threads;
} kernel_facts;

// A launch in a timed run, as occ/runtime/context.py reads it.
typedef struct {
    int64_t site, operations, bytes, nanoseconds, threads, workgroup_bytes;
    kernel_facts facts;
} timing;

enum { READS = 1, WRITES = 2 }; // how the host uses a tensor, as occ/codegen/gpu/host.py numbers it
enum { STATUS_WORDS = 4 };      // the first failed check's message, from 1, and its two values

_Noreturn void occ_fail(occ_context *, int64_t message, int64_t a, int64_t b);

// Where a tensor of the caller's lies.
typedef enum { IN_HOST_MEMORY, ON_THIS_DEVICE, ON_ANOTHER_DEVICE } whereabouts;

#define EACH(type, item, list)                                                                     \
    for (type *item = (type *)(list).data; (char *)item < (list).data + (list).bytes; item++)
#define EACH_COMMAND(item, list)                                                                   \
    for (command *item = (command *)(list).data; (char *)item < (list).data + (list).bytes;        \
         item = (command *)(item->words + item->count))

// Room at the end of the list, filled with zeros.
static void *extend_list(occ_context *context, list *self, size_t bytes) {
    if (self->bytes + bytes > self->capacity) {
        size_t capacity = 2 * (self->bytes + bytes);
        char *data = realloc(self->data, capacity);
        if (!data) FAIL(context, OCC_OUT_OF_MEMORY, "out of memory");
        *self = (list){data, self->bytes, capacity};
    }
    self->bytes += bytes;
    return memset(self->data + self->bytes - bytes, 0, bytes);
}

static void add_command(occ_context *context, list *commands, command head, const int64_t *words) {
    command *added = extend_list(context, commands, sizeof head + head.count * sizeof *words);
    *added = head;
    memcpy(added->words, words, head.count * sizeof *words);
}

static void add_copy(occ_context *context, list *commands, void *to, const void *from,
                     size_t bytes) {
    int64_t words[] = {(intptr_t)to, (intptr_t)from, bytes};
    if (bytes) add_command(context, commands, (command){.count = 3}, words);
}
