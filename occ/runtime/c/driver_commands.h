// Memory, kernels and commands on a CUDA or HIP device.
#pragma once
#include "commands.h"
#include "gpu_driver.h"

enum { DIRECT_WORDS = 512, NON_BLOCKING = 1, THREAD_LOCAL_CAPTURE = 1 };
enum { DEVICE_ORDINAL = 9, REGISTERS = 4 }; // attributes of a pointer and of a function
#ifdef OCC_CUDA
enum { THREADS_PER_CORE = 39 };
#else
enum { THREADS_PER_CORE = 57 };
#endif

typedef struct {
    void *context; // CUDA's
    int ordinal;
    bool is_lost; // never: the driver itself goes on failing
} gpu;

typedef struct loaded_kernel {
    const kernel *source;
    void *module, *function;
} loaded_kernel;

typedef struct {
    void *handle, *graph, *events[2];
    gpu callers; // what the thread was using
} stream;

static int64_t wanted_place(occ_context *context) {
    use_driver(context);
    return current_place(context);
}

static void find_current(gpu *found) {
#ifdef OCC_CUDA
    driver.get_context.call(&found->context);
    if (found->context) driver.get_ordinal.call(&found->ordinal);
#else
    driver.get_device.call(&found->ordinal);
#endif
}

static void make_current(const gpu *self) {
#ifdef OCC_CUDA
    driver.set_context.call(self->context);
#else
    driver.set_device.call(self->ordinal);
#endif
}

static void open_gpu(occ_context *context, gpu *self, int64_t place) { find_current(self); }
static void close_gpu(gpu *self) {}

// A context stays on the device of its first run, whichever thread calls it later.
static void enter_gpu(gpu *self, stream *stream) {
    find_current(&stream->callers);
    make_current(self);
}

static void leave_gpu(stream *stream) { make_current(&stream->callers); }

static block allocate_block(occ_context *context, gpu *self, size_t bytes, bool is_mapped) {
    void *data;
    if (is_mapped) CALL(context, allocate_pinned, &data, bytes, 0);
    else CALL(context, allocate, &data, bytes);
    return (block){data, is_mapped ? data : NULL};
}

static void free_block(gpu *self, block old) {
    (old.mapped ? driver.free_pinned.call : driver.free.call)(old.address);
}

static whereabouts locate(gpu *self, void *data) {
    int ordinal = self->ordinal;
    if (!is_on_device(data)) return IN_HOST_MEMORY;
    driver.describe_pointer.call(&ordinal, DEVICE_ORDINAL, data);
    return ordinal == self->ordinal ? ON_THIS_DEVICE : ON_ANOTHER_DEVICE;
}

static void load_kernel(occ_context *context, gpu *self, loaded_kernel *new) {
    if (!new->module) CALL(context, load_module, &new->module, new->source->image);
    CALL(context, get_function, &new->function, new->module, new->source->name);
}

static void unload_kernel(gpu *self, loaded_kernel *old) {
    if (old->module) driver.unload_module.call(old->module);
}

static kernel_facts facts_of(gpu *self, const loaded_kernel *kernel) {
    int registers = 0, workgroups = 0, most = 0, threads = kernel->source->threads;
    driver.describe_function.call(&registers, REGISTERS, kernel->function);
    driver.count_resident.call(&workgroups, kernel->function, threads, 0);
    driver.describe_device.call(&most, THREADS_PER_CORE, self->ordinal);
    return (kernel_facts){registers, workgroups * threads, most};
}

// Such a stream waits for the default one, and so for the caller's own work on the inputs.
static void open_stream(occ_context *context, gpu *self, stream *new) {
    if (!new->handle) CALL(context, create_stream, &new->handle, 0);
}

static void forget_graph(stream *stream) {
    if (stream->graph) driver.destroy_executable.call(stream->graph);
    stream->graph = NULL;
}

static void close_stream(gpu *self, stream *old) {
    forget_graph(old);
    for (int e = 0; e < 2; e++)
        if (old->events[e]) driver.destroy_event.call(old->events[e]);
    if (old->handle) driver.destroy_stream.call(old->handle);
}

// Returns the driver's status, and the name of the call that gave it.
static int start_commands(list commands, void *stream, const char **call) {
    int status = 0;
    EACH_COMMAND(each, commands) {
        const loaded_kernel *kernel = each->kernel;
        int64_t *words = each->words;
        void *parameters[DIRECT_WORDS];
        for (int64_t w = 0; w < each->count; w++) parameters[w] = &words[w];
        *call = kernel ? driver.launch.name : driver.copy.name;
        status = kernel ? driver.launch.call(kernel->function, each->grid[0], each->grid[1],
                                             each->grid[2], kernel->source->threads, 1, 1, 0,
                                             stream, parameters, NULL)
                        : start_copy((void *)words[0], (void *)words[1], words[2], stream);
        if (status) break;
    }
    return status;
}

static void start_or_fail(occ_context *context, stream *stream, list commands) {
    const char *call = NULL;
    int status = start_commands(commands, stream->handle, &call);
    if (status) driver.finish_stream.call(stream->handle); // or it may outlive the run's memory
    check(context, status, call);
}

// Captured on a stream of its own, since one that waits for the default stream would forbid other
// threads to use that meanwhile. NULL if the driver cannot, which costs only speed.
static void *graph_of(list commands) {
    void *capturing, *graph = NULL, *executable = NULL;
    const char *call;
    if (driver.create_stream.call(&capturing, NON_BLOCKING)) return NULL;
    if (!driver.begin_capture.call(capturing, THREAD_LOCAL_CAPTURE)) {
        int status = start_commands(commands, capturing, &call);
        if (driver.end_capture.call(capturing, &graph) || status ||
            driver.instantiate.call(&executable, graph, 0))
            executable = NULL;
        if (graph) driver.destroy_graph.call(graph);
    }
    driver.destroy_stream.call(capturing);
    return executable;
}

// Returns when they are done. `is_repeat` says that they are the last call's.
static void run_commands(occ_context *context, gpu *self, stream *stream, list commands,
                         bool is_repeat) {
    if (!is_repeat) forget_graph(stream);
    else if (!stream->graph) stream->graph = graph_of(commands);
    if (stream->graph) CALL(context, launch_graph, stream->graph, stream->handle);
    else start_or_fail(context, stream, commands);
    CALL(context, finish_stream, stream->handle);
}

// As run_commands, and returns the device's nanoseconds.
static int64_t time_commands(occ_context *context, gpu *self, stream *stream, list commands) {
    for (int e = 0; e < 2; e++)
        if (!stream->events[e]) CALL(context, create_event, &stream->events[e], 0);
    CALL(context, record_event, stream->events[0], stream->handle);
    start_or_fail(context, stream, commands);
    CALL(context, record_event, stream->events[1], stream->handle);
    CALL(context, finish_stream, stream->handle);
    float milliseconds;
    CALL(context, time_events, &milliseconds, stream->events[0], stream->events[1]);
    return milliseconds * 1e6;
}
