// Runs a grid with a coroutine for each thread. One runs until it must wait for others, so a
// missing barrier gives wrong numbers.
#undef _FORTIFY_SOURCE
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

enum { MOST = 1024, LANES = 32, STACK_BYTES = 1 << 18 };
enum { READY, AT_SIMDGROUP, AT_THREADGROUP, FINISHED };
typedef void entry(void **arguments, unsigned thread, unsigned x, unsigned y);

static struct {
    jmp_buf place;
    int state, has_started;
    unsigned offered;
} threads[MOST];
static jmp_buf scheduler;
static unsigned running, x, y;
static entry *kernel;
static void **given;

static void pause_as(int state) {
    threads[running].state = state;
    if (!_setjmp(threads[running].place)) _longjmp(scheduler, 1);
}

static void live(void) {
    for (;; pause_as(FINISHED)) kernel(given, running, x, y);
}

static void resume(unsigned thread) {
    running = thread;
    if (_setjmp(scheduler)) return;
    if (threads[thread].has_started) _longjmp(threads[thread].place, 1);
    threads[thread].has_started = 1;
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
    makecontext(&start, live, 0);
    setcontext(&start);
}

unsigned own_lane(void) { return running % LANES; }
void wait_for_threadgroup(void) { pause_as(AT_THREADGROUP); }

unsigned exchange_in_simdgroup(unsigned value, unsigned lane_bits) {
    threads[running].offered = value;
    pause_as(AT_SIMDGROUP);
    value = threads[running ^ lane_bits].offered;
    pause_as(AT_SIMDGROUP);
    return value;
}

// Returns whether threads that must meet always did.
int run_grid(entry *function, void **arguments, unsigned width, unsigned height, unsigned count) {
    kernel = function, given = arguments;
    for (y = 0; y < height; y++)
        for (x = 0; x < width; x++) do {
            for (unsigned first = 0; first < count; first += LANES) {
                do
                    for (unsigned t = first; t < first + LANES && t < count; t++) {
                        resume(t);
                        if (threads[t].state != threads[first].state) return 0;
                    }
                while (threads[first].state == AT_SIMDGROUP);
                if (threads[first].state != threads[0].state) return 0;
            }
        } while (threads[0].state == AT_THREADGROUP);
    return 1;
}
