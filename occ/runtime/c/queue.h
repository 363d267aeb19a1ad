// A context's commands, which wait until the host needs a result and then go in one submission.
// Data passes between the host and the device through staging memory, which both can reach.
#pragma once
#include "residence.h"

enum {
    ACCESS_BYTES = 16, // the kernels' widest load, to which every tensor is aligned
    LEAST_STAGING_BYTES = 256 << 10,
    MOST_STAGED_BYTES = 32 << 20, // in one piece
    MOST_COMMAND_BYTES = 1 << 20,
};

typedef struct {
    block block;
    size_t capacity, used;
} staging;

// What the host copies out of staging memory once the commands have run.
typedef struct {
    void *to;
    const void *from;
    size_t bytes;
} delivery;

typedef struct queue {
    residence *home;
    stream stream;
    bool is_entered, holds_lock;
    list commands, previous, stagings, deliveries;
    buffer status;
    bool has_status;
} queue;

static void lock_residences(queue *self) {
    pthread_mutex_lock(&residences_lock);
    self->holds_lock = true;
}

static void unlock_residences(queue *self) {
    if (self->holds_lock) pthread_mutex_unlock(&residences_lock);
    self->holds_lock = false;
}

static void forget_commands(queue *self) {
    self->commands.bytes = self->deliveries.bytes = 0;
    EACH(staging, each, self->stagings) each->used = 0;
}

static block stage(occ_context *context, queue *self, size_t bytes) {
    bytes = round_up(bytes, LINE_BYTES);
    size_t capacity = LEAST_STAGING_BYTES;
    EACH(staging, each, self->stagings) {
        if (each->used + bytes <= each->capacity) {
            each->used += bytes;
            size_t start = each->used - bytes;
            return (block){each->block.address + start, each->block.mapped + start};
        }
        if (capacity < MOST_STAGED_BYTES) capacity *= 2;
    }
    staging *added = extend_list(context, &self->stagings, sizeof *added);
    capacity = bytes > capacity ? bytes : capacity;
    self->stagings.bytes -= sizeof *added; // until it has memory
    *added = (staging){allocate_block(context, &self->home->gpu, capacity, true), capacity, bytes};
    self->stagings.bytes += sizeof *added;
    return added->block;
}

// Waits for the commands. A check that has failed on the device ends the run here.
static void submit(occ_context *context, queue *self) {
    if (!self->commands.bytes) return;
    block status = self->has_status ? stage(context, self, STATUS_WORDS * 8) : (block){0};
    if (status.address)
        add_copy(context, &self->commands, status.address, self->status.data, STATUS_WORDS * 8);
    list commands = self->commands, previous = self->previous;
    bool is_repeat =
        commands.bytes == previous.bytes && !memcmp(commands.data, previous.data, commands.bytes);
    self->previous.bytes = 0;
    run_commands(context, &self->home->gpu, &self->stream, commands, is_repeat);
    self->previous = commands;
    self->commands = previous;
    const int64_t *words = (const int64_t *)status.mapped;
    if (words && words[0]) occ_fail(context, words[0] - 1, words[1], words[2]);
    EACH(delivery, each, self->deliveries) memcpy(each->to, each->from, each->bytes);
    forget_commands(self);
}

static size_t next_piece(size_t bytes, size_t done) {
    return bytes - done < MOST_STAGED_BYTES ? bytes - done : MOST_STAGED_BYTES;
}

// With no `from`, it stores zeros. The host's memory may change as soon as this returns.
static void upload(occ_context *context, queue *self, char *to, const char *from, size_t bytes) {
    for (size_t done = 0, piece; done < bytes; done += piece) {
        block staged = stage(context, self, piece = next_piece(bytes, done));
        if (from) memcpy(staged.mapped, from + done, piece);
        else memset(staged.mapped, 0, piece);
        add_copy(context, &self->commands, to + done, staged.address, piece);
    }
}

// The host has the data after the next submission.
static void download(occ_context *context, queue *self, char *to, const char *from, size_t bytes) {
    for (size_t done = 0, piece; done < bytes; done += piece) {
        block staged = stage(context, self, piece = next_piece(bytes, done));
        add_copy(context, &self->commands, staged.address, from + done, piece);
        delivery *added = extend_list(context, &self->deliveries, sizeof *added);
        *added = (delivery){to + done, staged.mapped, piece};
    }
}

static void add_launch(occ_context *context, queue *self, const kernel *source, command head,
                       const int64_t *words) {
    lock_residences(self);
    head.kernel = loaded(context, self->home, source);
    unlock_residences(self);
    int64_t direct[DIRECT_WORDS];
    if (head.count > DIRECT_WORDS) {
        // The last word that fits points to the rest.
        size_t rest = (head.count - (DIRECT_WORDS - 1)) * sizeof *words;
        block staged = stage(context, self, rest);
        memcpy(staged.mapped, words + DIRECT_WORDS - 1, rest);
        words = memcpy(direct, words, sizeof direct);
        direct[DIRECT_WORDS - 1] = (intptr_t)staged.address;
        head.count = DIRECT_WORDS;
    }
    add_command(context, &self->commands, head, words);
}

static void enter(occ_context *context, queue *self) {
    if (self->home && self->home->process != getpid())
        FAIL(context, OCC_CHECK_FAILED, "a context that has run on a GPU cannot run after a fork");
    if (!self->home) {
        int64_t place = wanted_place(context);
        lock_residences(self);
        self->home = join_residence(context, place);
        if (!self->home->is_open) open_gpu(context, &self->home->gpu, place);
        self->home->is_open = true;
        unlock_residences(self);
    }
    enter_gpu(&self->home->gpu, &self->stream);
    self->is_entered = true;
    open_stream(context, &self->home->gpu, &self->stream);
}

// Ends a run, whether or not it has succeeded.
static void leave(queue *self) {
    forget_commands(self);
    self->has_status = false;
    if (self->home && !self->home->is_open) { // the lock is still held
        leave_residence(self->home);
        self->home = NULL;
    }
    unlock_residences(self);
    if (self->is_entered) leave_gpu(&self->stream);
    self->is_entered = false;
}

// A forked child must not touch its parent's device.
static bool can_free(const queue *self) { return self->home && self->home->process == getpid(); }

static void close_queue(queue *self) {
    if (can_free(self)) {
        gpu *gpu = &self->home->gpu;
        enter_gpu(gpu, &self->stream);
        if (self->status.data) free_block(gpu, (block){self->status.data});
        EACH(staging, each, self->stagings) free_block(gpu, each->block);
        close_stream(gpu, &self->stream);
        lock_residences(self);
        leave_residence(self->home);
        unlock_residences(self);
        leave_gpu(&self->stream);
    }
    free(self->commands.data);
    free(self->previous.data);
    free(self->stagings.data);
    free(self->deliveries.data);
}
