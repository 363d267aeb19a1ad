// Runs a model on the CPU, and its subgraphs on a Mac's Neural Engine through Core ML.
#define _GNU_SOURCE
#include "core_ml_cache.h"
#include "host_device.h"

#define ENTRY __attribute__((visibility("hidden")))

METHOD(allocated, "alloc", id)
METHOD(is_kind_of, "isKindOfClass:", bool, id)
METHOD(new_array, "array", id)
METHOD(add_to, "addObject:", void, id)
METHOD(count_of, "count", NSUInteger)
METHOD(item_of, "objectAtIndex:", id, NSUInteger)
METHOD(number_from, "numberWithInteger:", id, NSInteger)
METHOD(integer_of, "integerValue", NSInteger)
METHOD(new_dictionary, "dictionary", id)
METHOD(set_entry, "setObject:forKey:", void, id, id)
METHOD(init_array, "initWithDataPointer:shape:dataType:strides:deallocator:error:", id, bytes_in,
       id, NSInteger, id, id, error_out)
METHOD(feature_from, "featureValueWithMultiArray:", id, id)
METHOD(init_provider, "initWithDictionary:error:", id, id, error_out)
METHOD(predict, "predictionFromFeatures:error:", id, id, error_out)
METHOD(feature_named, "featureValueForName:", id, id)
METHOD(array_of, "multiArrayValue", id)
METHOD(type_of, "dataType", NSInteger)
METHOD(shape_of, "shape", id)
METHOD(strides_of, "strides", id)
METHOD(data_of, "dataPointer", bytes_in)

enum { MLMultiArrayDataTypeFloat16 = 0x10010, HALF_BYTES = 2, MOST_AXES = 5, FILES = 3 };

// As occ/codegen/cpu/predictions.py lays it out.
typedef struct {
    char *data;
    int64_t rank, shape[MOST_AXES];
} operand;

typedef struct held_model {
    struct held_model *next;
    const char *digest;
    id model;
} held_model;

typedef struct {
    held_model *models;
    void *pool;
    pid_t process;
} device_state;

static device_state *state_of(occ_context *self) { return self->device_state; }

static void look_for_engine(char fault[MESSAGE_BYTES]) {
    void *framework = open_framework("CoreML", fault);
    // Before macOS 14 there is no such list, and only a virtual machine lacks the engine.
    id (*list_devices)(void) = framework ? dlsym(framework, "MLAllComputeDevices") : NULL;
    if (!list_devices) return;
    void *pool = objc.push_pool();
    id devices = list_devices(), kind = objc.class_named("MLNeuralEngineComputeDevice");
    bool is_there = false;
    for (NSUInteger d = 0; d < count_of(devices); d++)
        is_there |= is_kind_of(item_of(devices, d), kind);
    if (!is_there) append(fault, "this machine has no Neural Engine");
    objc.pop_pool(pool);
}

ENTRY const char *occ_lacks_ane(void) { return absence(look_for_engine); }

static bool create_state(occ_context *self) {
    return create_on_host(self) && (self->device_state = calloc(1, sizeof(device_state)));
}

static void destroy_state(occ_context *self) {
    for (held_model *each = state_of(self)->models, *next; each; each = next) {
        next = each->next;
        if (state_of(self)->process == getpid()) objc.release(each->model);
        free(each);
    }
    free(self->device_state);
}

static void begin(occ_context *self) {
    device_state *state = state_of(self);
    if (occ_lacks_ane()) FAIL(self, OCC_CHECK_FAILED, "%s", occ_lacks_ane());
    if (state->models && state->process != getpid())
        FAIL(self, OCC_CHECK_FAILED, "a context that has used Core ML cannot run after a fork");
    state->process = getpid();
}

static void end_prediction(occ_context *self) {
    if (state_of(self)->pool) objc.pop_pool(state_of(self)->pool);
    state_of(self)->pool = NULL;
}

ENTRY const device occ_ane = {
    create_state, destroy_state, allocate_on_host, do_nothing, release_on_host, move_on_host,
    begin,        input_on_host, output_on_host,   do_nothing, end_prediction,
};

static id model_of(occ_context *self, const operand files[FILES]) {
    held_model **link = &state_of(self)->models;
    while (*link && (*link)->digest != files[0].data) link = &(*link)->next;
    if (*link) return (*link)->model;
    package source = {
        files[0].data, {files[1].data, files[1].shape[0]}, {files[2].data, files[2].shape[0]}};
    id model = open_model(self, &source);
    if (!(*link = malloc(sizeof **link))) FAIL(self, OCC_OUT_OF_MEMORY, "out of memory");
    **link = (held_model){NULL, source.digest, objc.retain(model)};
    return model;
}

static id feature_name(char letter, int64_t number) {
    char name[24];
    snprintf(name, sizeof name, "%c%lld", letter, (long long)number);
    return string_of(name);
}

// Core ML reads the tensor where it is.
static id as_feature(occ_context *self, const operand *input) {
    id list = objc.class_named("NSMutableArray"), number = objc.class_named("NSNumber");
    id shape = new_array(list), strides = new_array(list), error = NULL;
    for (int64_t d = 0; d < input->rank; d++) {
        add_to(shape, number_from(number, input->shape[d]));
        add_to(strides,
               number_from(number, tensor_bytes(1, input->rank - d - 1, input->shape + d + 1)));
    }
    id array = init_array(allocated(objc.class_named("MLMultiArray")), input->data, shape,
                          MLMultiArrayDataTypeFloat16, strides, NULL, &error);
    if (!array) FAIL(self, OCC_CHECK_FAILED, "Core ML refuses an input: %s", message_of(error));
    return feature_from(objc.class_named("MLFeatureValue"), objc.autorelease(array));
}

// Returns where it has got to.
static char *gather(char *to, const char *from, int64_t rank, const int64_t *shape,
                    const int64_t *strides) {
    if (!rank || (rank == 1 && strides[0] == 1)) {
        size_t bytes = HALF_BYTES * (rank ? shape[0] : 1);
        return (char *)memcpy(to, from, bytes) + bytes;
    }
    for (int64_t k = 0; k < shape[0]; k++)
        to = gather(to, from + HALF_BYTES * k * strides[0], rank - 1, shape + 1, strides + 1);
    return to;
}

// The Neural Engine pads its rows.
static void copy_out(occ_context *self, id array, const operand *output) {
    id shape = shape_of(array), steps = strides_of(array);
    bool fits = type_of(array) == MLMultiArrayDataTypeFloat16 &&
                count_of(shape) == (NSUInteger)output->rank;
    int64_t strides[MOST_AXES];
    for (int64_t d = 0; fits && d < output->rank; d++) {
        fits = integer_of(item_of(shape, d)) == output->shape[d];
        strides[d] = integer_of(item_of(steps, d));
    }
    if (!fits) FAIL(self, OCC_CHECK_FAILED, "Core ML gives a result of another type or shape");
    gather(output->data, data_of(array), output->rank, output->shape, strides);
}

// The operands are the package's files, the inputs and the outputs.
ENTRY void occ_predict(occ_context *self, const operand *operands, int64_t inputs,
                       int64_t outputs) {
    state_of(self)->pool = objc.push_pool();
    id model = model_of(self, operands), error = NULL;
    id features = new_dictionary(objc.class_named("NSMutableDictionary"));
    for (int64_t i = 0; i < inputs; i++)
        set_entry(features, as_feature(self, &operands[FILES + i]), feature_name('x', i));
    id given =
        init_provider(allocated(objc.class_named("MLDictionaryFeatureProvider")), features, &error);
    id results = given ? predict(model, objc.autorelease(given), &error) : NULL;
    if (!results) FAIL(self, OCC_CHECK_FAILED, "Core ML has failed: %s", message_of(error));
    for (int64_t o = 0; o < outputs; o++)
        copy_out(self, array_of(feature_named(results, feature_name('y', o))),
                 &operands[FILES + inputs + o]);
    end_prediction(self);
}
