// Maps the weights of a model that keeps them in a file beside its code.
#pragma once
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/auxv.h>
#endif

#include "model.h"

// The header: the magic, a version, the size and a digest. See occ/backend/weights_file.py.
enum { MAGIC_BYTES = 8, VERSION_BYTES = 8 };

// The library or program that holds `address`.
static const char *file_holding(const void *address) {
    Dl_info found = {0};
    dladdr(address, &found);
#ifdef __linux__
    // For the program itself, dladdr gives argv[0], which need not be a path.
    Dl_info program = {0};
    dladdr((void *)getauxval(AT_PHDR), &program);
    if (found.dli_fbase == program.dli_fbase) return "/proc/self/exe";
#endif
    return found.dli_fname ? found.dli_fname : "";
}

static void find_weights_file(const model *model, char path[PATH_MAX]) {
    const char *folder = getenv("OCC_WEIGHTS_DIR");
    char code[PATH_MAX];
    if (!folder || !*folder) {
        const char *name = file_holding(model);
        if (!realpath(name, code)) snprintf(code, sizeof code, "%s", name);
        char *slash = strrchr(code, '/');
        if (slash) *slash = 0;
        folder = slash ? code : ".";
    }
    snprintf(path, PATH_MAX, "%s/%s", folder, model->weights_file);
}

static size_t weights_file_bytes(const model *model) {
    return WEIGHTS_HEADER_BYTES + model->weights_bytes;
}

static const char *weights_file_fault(const model *model, int file) {
    char header[WEIGHTS_HEADER_BYTES];
    ssize_t got = read(file, header, sizeof header);
    if (got < 0) return strerror(errno);
    if (got < WEIGHTS_HEADER_BYTES) return "it is truncated";
    if (memcmp(header, model->weights_header, MAGIC_BYTES)) return "it is not an occ weights file";
    if (memcmp(header, model->weights_header, MAGIC_BYTES + VERSION_BYTES))
        return "another version of occ wrote it";
    if (memcmp(header, model->weights_header, sizeof header))
        return "it belongs to a different model or compilation";
    if (lseek(file, 0, SEEK_END) < (off_t)weights_file_bytes(model)) return "it is truncated";
    return NULL;
}

// Returns the whole file, header included, or NULL and a message.
static char *map_weights_file(const model *model, char message[MESSAGE_BYTES]) {
    char path[PATH_MAX];
    find_weights_file(model, path);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    const char *fault = file < 0 ? strerror(errno) : weights_file_fault(model, file);
    void *mapping = NULL;
    if (!fault) mapping = mmap(NULL, weights_file_bytes(model), PROT_READ, MAP_PRIVATE, file, 0);
    if (mapping == MAP_FAILED) fault = strerror(errno);
    if (file >= 0) close(file);
    if (!fault) return mapping;
    snprintf(message, MESSAGE_BYTES, "cannot use the weights file %s: %s", path, fault);
    return NULL;
}
