// Runs many small jobs, with pauses long enough for workers, and the caller, to fall asleep.
#include <assert.h>
#include <stdio.h>

#include "pool.h"

enum { MAX_TASKS = 61, JOBS = 200000 };

typedef struct {
    int runs[MAX_TASKS];
    bool slow;
} tally;

static void task(void *closure, int64_t index, void *scratch) {
    tally *tally = closure;
    volatile int64_t *mine = scratch;
    *mine = index;
    if (tally->slow) usleep(index * 50);
    tally->runs[index] += *mine == index;
}

int main(int argc, char **argv) {
    static char scratch[64][LINE_BYTES];
    int threads = atoi(argv[argc - 1]);
    pool *pool = pool_create(threads);
    for (int number = 0; number < JOBS; number++) {
        int count = 1 + number % MAX_TASKS;
        tally tally = {.slow = number % 20000 == 1};
        pool_run(pool, (job){task, &tally, 0, scratch[0], LINE_BYTES}, count);
        for (int index = 0; index < MAX_TASKS; index++)
            assert(tally.runs[index] == (index < count));
        if (number % 2000 == 0) usleep(900 + number % 300);
    }
    pool_destroy(pool);
    puts("ok");
}
