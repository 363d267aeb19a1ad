// Frames: the memory in which a context keeps an output's shape and data.
//
// A caller may hand back, as an output, a struct that another context filled in, or one that is
// long gone. Its pointers cannot be followed, and occ_tensor has no room for a flag. So the shape
// and the data lie at fixed, odd offsets from a large alignment, and the two addresses alone tell
// such a struct from one that describes a buffer of the caller's. Libraries of different models
// and releases must agree on these offsets.
#pragma once
#include "buffer.h"
#include "model.h"

enum {
    FRAME_ALIGNMENT = 256 << 10,
    FRAME_SHAPE_OFFSET = 53 * sizeof(int64_t),
    FRAME_DATA_OFFSET = 467 * LINE_BYTES,
    LARGEST_PAGE_BYTES = 64 << 10,
};

typedef struct frame {
    struct frame *next;
    size_t capacity;
} frame;

static int64_t *frame_shape(frame *self) { return (int64_t *)((char *)self + FRAME_SHAPE_OFFSET); }

static span frame_span(const frame *self) {
    return (span){(char *)self + FRAME_DATA_OFFSET, self->capacity};
}

static bool points_into_a_frame(const occ_tensor *tensor) {
    uintptr_t start = (uintptr_t)tensor->data - FRAME_DATA_OFFSET;
    return start % FRAME_ALIGNMENT == 0 && (uintptr_t)tensor->shape == start + FRAME_SHAPE_OFFSET;
}

// The padding is never touched, so it costs addresses but no memory.
static frame *frame_create(int64_t rank, size_t bytes) {
    if (FRAME_SHAPE_OFFSET + rank * sizeof(int64_t) > FRAME_DATA_OFFSET) return NULL;
    buffer memory = buffer_create(FRAME_DATA_OFFSET + (bytes ? bytes : 1), FRAME_ALIGNMENT);
    frame *self = (frame *)memory.data;
    if (self) *self = (frame){.capacity = memory.capacity - FRAME_DATA_OFFSET};
    return self;
}

// Gives the data's pages back. The addresses stay taken, so that a stale input can be recognised.
static void frame_retire(frame *self, frame **retired) {
    self->next = *retired;
    *retired = self;
    size_t end = (FRAME_DATA_OFFSET + self->capacity) / LARGEST_PAGE_BYTES * LARGEST_PAGE_BYTES;
#ifdef __APPLE__
    int advice = MADV_FREE;
#else
    int advice = MADV_DONTNEED;
#endif
    if (end > LARGEST_PAGE_BYTES)
        madvise((char *)self + LARGEST_PAGE_BYTES, end - LARGEST_PAGE_BYTES, advice);
}

static bool has_frame_at(const frame *list, const void *data) {
    while (list && frame_span(list).data != data) list = list->next;
    return list;
}

static void free_frames(frame *list) {
    for (frame *next; list; list = next) {
        next = list->next;
        free(list);
    }
}
