// Core ML runs only a model that it has compiled, from a folder. Those are kept for each user.
#pragma once
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "objc.h"

METHOD(url_from, "fileURLWithPath:", id, id)
METHOD(file_manager, "defaultManager", id)
METHOD(move_item, "moveItemAtURL:toURL:error:", bool, id, id, error_out)
METHOD(remove_item, "removeItemAtURL:error:", bool, id, error_out)
METHOD(compile_model, "compileModelAtURL:error:", id, id, error_out)
METHOD(load_model, "modelWithContentsOfURL:configuration:error:", id, id, id, error_out)
METHOD(set_compute_units, "setComputeUnits:", void, NSInteger)

enum { MLComputeUnitsCPUAndNeuralEngine = 3, DIGEST_BYTES = 64 };

typedef struct {
    const char *digest;
    span specification, weights;
} package;

typedef struct {
    char text[PATH_MAX];
} path;

// As occ/driver/dumps/companions.py writes it.
static const char MANIFEST[] =
    "{\"fileFormatVersion\": \"1.0.0\", \"itemInfoEntries\": {"
    "\"00000000-0000-4000-8000-000000000001\": {\"author\": \"com.apple.CoreML\", \"description\": "
    "\"specification\", \"name\": \"model.mlmodel\", \"path\": \"com.apple.CoreML/model.mlmodel\"}, "
    "\"00000000-0000-4000-8000-000000000002\": {\"author\": \"com.apple.CoreML\", \"description\": "
    "\"weights\", \"name\": \"weights\", \"path\": \"com.apple.CoreML/weights\"}}, "
    "\"rootModelIdentifier\": \"00000000-0000-4000-8000-000000000001\"}";

static path joined(const char *folder, const char *name) {
    path result;
    snprintf(result.text, PATH_MAX, "%s/%s", folder, name);
    return result;
}

static id url_of(path place) { return url_from(objc.class_named("NSURL"), string_of(place.text)); }
static id files(void) { return file_manager(objc.class_named("NSFileManager")); }

// Makes the folders that lead to the file.
static void make_way(path file) {
    for (char *slash = file.text; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(file.text, 0700);
    }
}

// Whoever can write there chooses what the model computes.
static path cache_folder(occ_context *context) {
    const char *own = getenv("OCC_CACHE_DIR"), *shared = getenv("XDG_CACHE_HOME"),
               *home = getenv("HOME");
    path folder = own && *own         ? joined(own, "core-ml-v1")
                  : shared && *shared ? joined(shared, "occ/core-ml-v1")
                                      : joined(home ? home : "", ".cache/occ/core-ml-v1");
    make_way(joined(folder.text, ""));
    struct stat found;
    const char *fault = NULL;
    if (strlen(folder.text) > PATH_MAX - 256) fault = "its path is too long";
    else if (lstat(folder.text, &found)) fault = strerror(errno);
    else if (!S_ISDIR(found.st_mode) || found.st_uid != geteuid() || found.st_mode & 022)
        fault = "it must be a folder that only you can write to";
    if (fault)
        FAIL(context, OCC_CHECK_FAILED,
             "cannot keep Core ML's models in %s: %s (see OCC_CACHE_DIR)", folder.text, fault);
    return folder;
}

static bool write_file(path file, span content) {
    make_way(file);
    FILE *opened = fopen(file.text, "wb");
    bool is_whole = opened && fwrite(content.data, 1, content.bytes, opened) == content.bytes;
    return opened && !fclose(opened) && is_whole;
}

// The folder appears whole or not at all, so processes may do this at once, or be killed.
static void compile_into(occ_context *context, const package *source, path cache, path compiled) {
    path work = joined(cache.text, "work-XXXXXX");
    bool has_room = mkdtemp(work.text);
    path written = joined(work.text, "model.mlpackage"),
         moved = joined(work.text, "model.mlmodelc");
    path data = joined(written.text, "Data/com.apple.CoreML");
    has_room = has_room &&
               write_file(joined(written.text, "Manifest.json"),
                          (span){(char *)MANIFEST, sizeof MANIFEST - 1}) &&
               write_file(joined(data.text, "model.mlmodel"), source->specification) &&
               write_file(joined(data.text, "weights/weight.bin"), source->weights);
    int reason = errno;
    id error = NULL;
    id made = has_room ? compile_model(objc.class_named("MLModel"), url_of(written), &error) : NULL;
    bool is_moved = made && move_item(files(), made, url_of(moved), &error);
    if (is_moved) rename(moved.text, compiled.text); // which fails if another has got there first
    else if (made) remove_item(files(), made, NULL);
    remove_item(files(), url_of(work), NULL);
    if (!has_room)
        FAIL(context, OCC_CHECK_FAILED, "cannot write in %s: %s", cache.text, strerror(reason));
    if (!is_moved)
        FAIL(context, OCC_CHECK_FAILED, "Core ML cannot compile the model: %s", message_of(error));
}

// It is autoreleased.
static id open_model(occ_context *context, const package *source) {
    char name[DIGEST_BYTES + 16];
    snprintf(name, sizeof name, "%.*s.mlmodelc", DIGEST_BYTES, source->digest);
    path cache = cache_folder(context), compiled = joined(cache.text, name);
    id settings = objc.autorelease(new_object(objc.class_named("MLModelConfiguration"))),
       error = NULL;
    set_compute_units(settings, MLComputeUnitsCPUAndNeuralEngine);
    id class = objc.class_named("MLModel"), model = NULL;
    struct stat found;
    if (!lstat(compiled.text, &found) &&
        !(model = load_model(class, url_of(compiled), settings, &error)))
        remove_item(files(), url_of(compiled), NULL); // it is damaged, or from another macOS
    if (model) return model;
    compile_into(context, source, cache, compiled);
    if (!(model = load_model(class, url_of(compiled), settings, &error)))
        FAIL(context, OCC_CHECK_FAILED, "Core ML cannot load the model: %s", message_of(error));
    return model;
}
