// A Mac's GPU: its kernels, and buffers that are the host's own memory.
#pragma once
#include <sys/mman.h>

#include "commands.h"
#include "objc.h"

typedef struct {
    NSUInteger width, height, depth;
} MTLSize;

enum {
    MTLResourceStorageModeShared = 0,
    MTLCommandBufferStatusCompleted = 4,
    MTLCommandBufferErrorOutOfMemory = 8,
    MTLGPUFamilyApple7 = 1007,
};
enum { PAGE = 16 << 10, SIMD_LANES = 32 };

METHOD(name_of, "name", id)
METHOD(supports_family, "supportsFamily:", bool, NSInteger)
METHOD(new_queue, "newCommandQueue", id)
METHOD(new_buffer_over, "newBufferWithBytesNoCopy:length:options:deallocator:", id, bytes_in,
       NSUInteger, NSUInteger, id)
METHOD(set_fast_math, "setFastMathEnabled:", void, bool)
METHOD(new_library, "newLibraryWithSource:options:error:", id, id, id, error_out)
METHOD(new_function, "newFunctionWithName:", id, id)
METHOD(new_pipeline, "newComputePipelineStateWithFunction:error:", id, id, error_out)
METHOD(most_threads, "maxTotalThreadsPerThreadgroup", NSUInteger)
METHOD(lanes_of, "threadExecutionWidth", NSUInteger)

typedef struct shared_range {
    struct shared_range *next;
    span pages;
    id buffer;
    bool is_ours; // to unmap
} shared_range;

typedef struct {
    id queue;
    pthread_mutex_t lock; // of the ranges
    shared_range *ranges;
    bool is_lost; // never: each command buffer fails for itself
} gpu;

typedef struct loaded_kernel {
    const kernel *source;
    id pipeline;
} loaded_kernel;

static id metal; // the device, which the system keeps for as long as the process lasts

static void look_for_metal(char fault[MESSAGE_BYTES]) {
    // Without CoreGraphics, a command-line program may be given no device.
    void *framework = open_framework("Metal", fault);
    if (!framework || !open_framework("CoreGraphics", fault)) return;
    void *pool = objc.push_pool();
    metal = ((id(*)(void))dlsym(framework, "MTLCreateSystemDefaultDevice"))();
    if (!metal) append(fault, "this machine has no Metal device");
    else if (!supports_family(metal, MTLGPUFamilyApple7))
        append(fault, "the Metal device %s has no SIMD-group matrices, as an M1 has",
               utf8_of(name_of(metal)));
    objc.pop_pool(pool);
}

static void open_gpu(occ_context *context, gpu *self) {
    if (!(self->queue = new_queue(metal))) FAIL(context, OCC_OUT_OF_MEMORY, "Metal gives no queue");
    pthread_mutex_init(&self->lock, NULL);
}

static void close_gpu(gpu *self) { objc.release(self->queue); }

// Metal takes whole pages, which must come from mmap or be mapped from a file.
static void share(occ_context *context, gpu *self, span memory, bool is_ours) {
    char *first = memory.data - (uintptr_t)memory.data % PAGE;
    span pages = {first, round_up(memory.data + memory.bytes - first, PAGE)};
    shared_range *new = malloc(sizeof *new);
    id buffer =
        new ? new_buffer_over(metal, first, pages.bytes, MTLResourceStorageModeShared, 0) : 0;
    if (!buffer) {
        free(new);
        if (is_ours) munmap(pages.data, pages.bytes);
        FAIL(context, OCC_OUT_OF_MEMORY, "out of memory: Metal refuses %zu bytes", pages.bytes);
    }
    pthread_mutex_lock(&self->lock);
    *new = (shared_range){self->ranges, pages, buffer, is_ours};
    self->ranges = new;
    pthread_mutex_unlock(&self->lock);
}

static span allocate_shared(occ_context *context, gpu *self, size_t bytes) {
    bytes = round_up(bytes ? bytes : 1, PAGE);
    char *data = mmap(NULL, bytes + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (data == MAP_FAILED)
        FAIL(context, OCC_OUT_OF_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
    size_t skipped = -(uintptr_t)data % PAGE; // where the system's pages are smaller
    if (skipped) munmap(data, skipped);
    munmap(data + skipped + bytes, PAGE - skipped);
    share(context, self, (span){data + skipped, bytes}, true);
    return (span){data + skipped, bytes};
}

// Two pieces of the weights may share a page, and then the one that goes further is found.
static shared_range **range_at(gpu *self, const char *address) {
    shared_range **found = NULL;
    for (shared_range **link = &self->ranges; *link; link = &(*link)->next) {
        span pages = (*link)->pages;
        if ((uintptr_t)address - (uintptr_t)pages.data >= pages.bytes) continue;
        if (!found || pages.data + pages.bytes > (*found)->pages.data + (*found)->pages.bytes)
            found = link;
    }
    return found;
}

static void free_block(gpu *self, block old) {
    pthread_mutex_lock(&self->lock);
    shared_range **link = &self->ranges;
    while ((*link)->pages.data != old.address - (uintptr_t)old.address % PAGE)
        link = &(*link)->next;
    shared_range *found = *link;
    *link = found->next;
    pthread_mutex_unlock(&self->lock);
    objc.release(found->buffer);
    if (found->is_ours) munmap(found->pages.data, found->pages.bytes);
    free(found);
}

static void load_kernel(occ_context *context, gpu *self, loaded_kernel *new) {
    const kernel *source = new->source;
    id options = new_object(objc.class_named("MTLCompileOptions")), error = NULL;
    set_fast_math(options, false); // from macOS 15: the safe mode, and the precise functions
    id library = new_library(metal, string_of(source->image), options, &error);
    id function = library ? new_function(library, string_of(source->name)) : NULL;
    id pipeline = function ? new_pipeline(metal, function, &error) : NULL;
    objc.release(function);
    objc.release(library);
    objc.release(options);
    if (!pipeline)
        FAIL(context, OCC_CHECK_FAILED, "Metal rejects kernel %s: %s", source->name,
             message_of(error));
    NSUInteger most = most_threads(pipeline), lanes = lanes_of(pipeline);
    if (most < (NSUInteger)source->threads || lanes != SIMD_LANES) {
        objc.release(pipeline);
        FAIL(context, OCC_CHECK_FAILED,
             "kernel %s needs %d threads in SIMD groups of 32, and can have %lu in groups of %lu",
             source->name, (int)source->threads, most, lanes);
    }
    new->pipeline = pipeline;
}

static void unload_kernel(gpu *self, loaded_kernel *old) { objc.release(old->pipeline); }
