// Whether this CPU has an instruction-set extension. The runtime itself needs only the baseline.
#pragma once
#include <stdbool.h>

#include "cores.h"
#include "model.h"

#if defined(__x86_64__)
#include <cpuid.h>
#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

// The register files that the OS saves on a context switch.
static uint32_t saved_state(void) {
    uint32_t eax, ebx, ecx, edx;
    __cpuid(1, eax, ebx, ecx, edx);
    if (!(ecx & bit_OSXSAVE)) return 0;
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
#ifdef __APPLE__
    eax |= 0xe0; // macOS turns the AVX-512 state on at its first use
#endif
    return eax;
}

enum { TILE_STATE = 18, REQUEST_STATE = 0x1023 };

// Linux gives a process AMX's registers only once it has asked.
static bool may_use_tiles(void) {
#ifdef __linux__
    return !syscall(SYS_arch_prctl, REQUEST_STATE, TILE_STATE);
#else
    return false;
#endif
}

static bool cpu_has(const requirement *need) {
    uint32_t words[4];
    if (!__get_cpuid_count(need->leaf, need->subleaf, &words[0], &words[1], &words[2], &words[3]))
        return false;
    if (!(words[need->word] >> need->bit & 1)) return false;
    if (need->state && (saved_state() & need->state) != need->state) return false;
    return !(need->state >> TILE_STATE & 1) || may_use_tiles();
}

#elif defined(__APPLE__)

static bool cpu_has(const requirement *need) { return sysctl_int(need->sysctl); }

#else
#include <sys/auxv.h>
#include <sys/prctl.h>

static bool cpu_has(const requirement *need) {
    if (!(getauxval(need->word == 1 ? AT_HWCAP : AT_HWCAP2) >> need->bit & 1)) return false;
    if (!need->state) return true;
    int length = prctl(PR_SVE_GET_VL, 0, 0, 0, 0);
    return length >= 0 && (length & PR_SVE_VL_LEN_MASK) >= need->state;
}
#endif
