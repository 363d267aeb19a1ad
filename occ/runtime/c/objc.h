// Calls Apple's frameworks with no SDK: they are opened at run time, and sent messages by name.
#pragma once
#include <dlfcn.h>
#include <pthread.h>

#include "context.h"

typedef void *id;
typedef id *error_out;
typedef unsigned long NSUInteger;
typedef long NSInteger;
typedef const void *bytes_in;
typedef const char *text_in;

static struct {
    id (*class_named)(const char *);
    void *(*selector)(const char *);
    void (*send)(void);
    void *(*push_pool)(void);
    void (*pop_pool)(void *);
    void (*release)(id);
    id (*retain)(id);
    id (*autorelease)(id);
} objc;

// A function for each method, which calls objc_msgSend with exactly that prototype.
#define TYPES(_1, _2, _3, _4, _5, _6, _7, name, ...) name
#define P0()
#define P1(A) , A a
#define P2(A, B) , A a, B b
#define P3(A, B, C) , A a, B b, C c
#define P4(A, B, C, D) , A a, B b, C c, D d
#define P6(A, B, C, D, E, F) , A a, B b, C c, D d, E e, F f
#define A0()
#define A1(...) , a
#define A2(...) , a, b
#define A3(...) , a, b, c
#define A4(...) , a, b, c, d
#define A6(...) , a, b, c, d, e, f
#define EACH_AS(x, ...) TYPES(0, ##__VA_ARGS__, x##6, , x##4, x##3, x##2, x##1, x##0)(__VA_ARGS__)
#define METHOD(name, selector_name, result, ...)                                                   \
    static result name(id self EACH_AS(P, ##__VA_ARGS__)) {                                        \
        static void *_Atomic selector;                                                             \
        if (!selector) selector = objc.selector(selector_name);                                    \
        result (*send)(id, void *, ##__VA_ARGS__) = (void *)objc.send;                             \
        return send(self, selector EACH_AS(A, ##__VA_ARGS__));                                     \
    }

METHOD(new_object, "new", id)
METHOD(string_from, "stringWithUTF8String:", id, text_in)
METHOD(utf8_of, "UTF8String", text_in)
METHOD(description_of, "localizedDescription", id)

static id string_of(const char *text) { return string_from(objc.class_named("NSString"), text); }

static const char *message_of(id error) {
    const char *text = utf8_of(description_of(error));
    return text ? text : "the system gives no reason";
}

// The framework, with the Objective-C runtime ready. NULL and a `fault` if this is no Mac.
static void *open_framework(const char *name, char fault[MESSAGE_BYTES]) {
    char path[128];
    snprintf(path, sizeof path, "/System/Library/Frameworks/%s.framework/%s", name, name);
    void *runtime = dlopen("/usr/lib/libobjc.A.dylib", RTLD_NOW);
    void *framework = runtime ? dlopen(path, RTLD_NOW) : NULL;
    if (!framework) return append(fault, "this machine has no %s: %s", name, dlerror()), NULL;
    objc.class_named = dlsym(runtime, "objc_getClass");
    objc.selector = dlsym(runtime, "sel_registerName");
    objc.send = dlsym(runtime, "objc_msgSend");
    objc.push_pool = dlsym(runtime, "objc_autoreleasePoolPush");
    objc.pop_pool = dlsym(runtime, "objc_autoreleasePoolPop");
    objc.release = dlsym(runtime, "objc_release");
    objc.retain = dlsym(runtime, "objc_retain");
    objc.autorelease = dlsym(runtime, "objc_autorelease");
    return framework;
}

// Why a device is missing, or NULL. `look` runs once, and leaves that in the fault.
static const char *absence(void (*look)(char fault[MESSAGE_BYTES])) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char fault[MESSAGE_BYTES];
    static bool has_looked;
    pthread_mutex_lock(&lock);
    if (!has_looked) look(fault);
    has_looked = true;
    pthread_mutex_unlock(&lock);
    return fault[0] ? fault : NULL;
}
