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

typedef struct {
    char *data;
    size_t bytes;
} span;

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

static bool overlap(span a, span b) {
    uintptr_t first = (uintptr_t)a.data, second = (uintptr_t)b.data;
    return a.bytes && b.bytes && first < second + b.bytes && second < first + a.bytes;
}

// A sequence that gains a token with each run should not reallocate each time.
static size_t grown(size_t capacity, size_t bytes) {
    size_t generous = capacity + capacity / 2;
    return bytes < generous ? generous : bytes;
}

// Its data is NULL if there is no memory.
static buffer buffer_create(size_t bytes, size_t alignment) {
    bool is_huge = bytes >= HUGE_PAGE_BYTES / 2;
    bytes = round_up(bytes ? bytes : 1, is_huge ? HUGE_PAGE_BYTES : LINE_BYTES);
    void *data;
    if (posix_memalign(&data, is_huge ? HUGE_PAGE_BYTES : alignment, bytes)) return (buffer){0};
#ifdef MADV_HUGEPAGE
    if (is_huge) madvise(data, bytes, MADV_HUGEPAGE);
#endif
    return (buffer){data, bytes};
}

// Makes room for `bytes`, which is at most INT64_MAX. Growing loses the contents.
static bool buffer_reserve(buffer *self, size_t bytes) {
    if (self->data && bytes <= self->capacity) return true;
    free(self->data);
    *self = buffer_create(grown(self->capacity, bytes), LINE_BYTES);
    return self->data;
}
