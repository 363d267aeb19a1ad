// The description of a model, which occ/backend/descriptor.py emits as constants. Every field is
// eight bytes wide, so that the two sides cannot disagree about padding.
#pragma once
#include <stdint.h>

typedef struct occ_context occ_context;

typedef struct {
    void *data;
    int32_t dtype;
    int32_t rank;
    const int64_t *shape;
} occ_tensor;

enum { OCC_OK, OCC_BAD_INPUT, OCC_BAD_OUTPUT, OCC_CHECK_FAILED, OCC_OUT_OF_MEMORY };
enum { MESSAGE_BYTES = 4096, WEIGHTS_HEADER_BYTES = 64 };

typedef struct {
    const char *name;
    const char *type_name;
    const char *shape_text;
    int64_t dtype, element_bytes, rank;
    const int64_t *dims; // -1 - k stands for the model's k-th symbol; NULL for an output
} tensor_spec;

// One instruction-set extension, and where the CPU or the OS reports it.
typedef struct {
    const char *name;
    const char *sysctl;
    int64_t leaf, subleaf; // of cpuid
    int64_t word, bit;     // eax to edx as 0 to 3, or which AT_HWCAP
    int64_t state;         // the XCR0 bits that must be set, or SVE's least vector length in bytes
} requirement;

// The model as compiled for one target.
typedef struct {
    void (*main)(occ_context *);
    const char *target;
    int64_t requirement_count;
    const requirement *requirements;
    int64_t arena_bytes, slot_count, size_count, weights_offset;
    const char *const *messages;
    const struct device *device; // or NULL for the CPU
    int64_t segment_count;       // a GPU holds the weights in pieces, each of whole weights
    const int64_t *segment_starts; // and last, where the weights end
} variant;

// Which of the model's inputs and outputs are an entry's.
typedef struct {
    int64_t first_input, input_count, first_output, output_count;
} entry;

typedef struct {
    tensor_spec tensor;
    int64_t axis; // that rewinding shortens, or -1
} kept_spec;

typedef struct {
    int64_t entry_count;
    const entry *entries;
    int64_t has_starter; // a last entry, which gives the state its first values
    int64_t state_count;
    const kept_spec *state;
    int64_t input_count;
    const tensor_spec *inputs;
    int64_t output_count;
    const tensor_spec *outputs;
    int64_t symbol_count;
    const char *const *symbols;
    int64_t variant_count;
    const variant *variants; // best first
    const char *weights;     // or NULL, if they are in weights_file
    const char *weights_file;
    const char *weights_header; // what that file must begin with
    int64_t weights_bytes;
} model;
