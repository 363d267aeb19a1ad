// Growable, aligned memory.
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

// Apple's cache lines, and the pairs of lines that x86 prefetches together.
enum { LINE_BYTES = 128, HUGE_PAGE_BYTES = 2 << 20 };

typedef struct {
    char *data;
    size_t capacity;
} buffer;

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// Makes room for `bytes`, which is at most INT64_MAX. Growing loses the contents.
static bool buffer_reserve(buffer *self, size_t bytes) {
    if (self->data && bytes <= self->capacity) return true;
    // A sequence that gains a token with each run should not reallocate each time.
    size_t generous = self->capacity + self->capacity / 2;
    if (bytes < generous) bytes = generous;
    size_t alignment = bytes >= HUGE_PAGE_BYTES / 2 ? HUGE_PAGE_BYTES : LINE_BYTES;
    bytes = round_up(bytes ? bytes : 1, alignment);

    free(self->data);
    *self = (buffer){0};
    void *data;
    if (posix_memalign(&data, alignment, bytes)) return false;
#ifdef MADV_HUGEPAGE
    if (alignment == HUGE_PAGE_BYTES) madvise(data, bytes, MADV_HUGEPAGE);
#endif
    *self = (buffer){data, bytes};
    return true;
}
