// What a model computes from its weights alone. A first run does that, and all contexts share it.
#pragma once
#include <sched.h>
#include <stdatomic.h>

#include "context.h"

typedef struct derived {
    struct derived *next;
    const variant *variant;
    const void *place;
    buffer buffer;
    int64_t users;
    bool is_whole; // then it is listed, and never written again
} derived;

// Held only to change the list, so a context that is still computing delays no other.
static atomic_flag changing_derived;
static derived *whole_derived;

static void lock_derived(void) {
    while (atomic_flag_test_and_set(&changing_derived)) sched_yield();
}

static void release_derived(occ_context *context, derived *self) {
    if (!self) return;
    lock_derived();
    bool is_last = !--self->users;
    for (derived **link = &whole_derived; is_last && *link; link = &(*link)->next)
        if (*link == self) {
            *link = self->next;
            break;
        }
    atomic_flag_clear(&changing_derived);
    if (!is_last) return;
    release_tensor(context, &self->buffer);
    free(self);
}

// Takes a share in the variant's whole values. If there are none, lists `finished`, unless NULL.
static derived *share_derived(const occ_context *context, derived *finished) {
    lock_derived();
    derived *found = whole_derived;
    while (found && (found->variant != context->variant || found->place != context->place))
        found = found->next;
    if (!found && finished) {
        finished->is_whole = true;
        finished->next = whole_derived;
        found = whole_derived = finished;
    }
    if (found) found->users++;
    atomic_flag_clear(&changing_derived);
    return found;
}
