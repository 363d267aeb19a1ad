// How many cores this process may use.
#pragma once
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/sysctl.h>

static int sysctl_int(const char *name) {
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) ? 0 : value;
}

static int available_cores(void) {
    int cores = sysctl_int("hw.logicalcpu");
    return cores < 1 ? 1 : cores;
}

// Efficiency cores are several times slower, so every kernel would wait for their last task. The
// levels come fastest first, and only its name tells whether a later one is fast too.
static int default_threads(void) {
    char count_key[] = "hw.perflevel0.logicalcpu", name_key[] = "hw.perflevel0.name";
    int cores = sysctl_int(count_key), digit = sizeof "hw.perflevel" - 1;
    for (char level = '1'; level <= '9'; level++) {
        char name[64] = "";
        size_t size = sizeof name;
        count_key[digit] = name_key[digit] = level;
        if (sysctlbyname(name_key, name, &size, NULL, 0) || !*name) break;
        if (!memcmp(name, "Efficiency", sizeof "Efficiency" - 1)) break;
        cores += sysctl_int(count_key);
    }
    return cores < 1 ? available_cores() : cores;
}
#else

// Reads up to two numbers, and leaves alone those that the file does not give.
static void read_numbers(const char *folder, const char *name, long *first, long *second) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return;
    if (fscanf(file, "%ld", first) == 1 && second) (void)!fscanf(file, "%ld", second);
    fclose(file);
}

// Lowers `cores` to the tightest CPU quota of a control group and its ancestors.
static int within_group_quota(int cores, const char *mount, const char *group) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s/", mount, group);
    for (char *slash; (slash = strrchr(folder + strlen(mount), '/'));) {
        *slash = 0;
        long quota = 0, period = 0;
        read_numbers(folder, "cpu.max", &quota, &period);
        read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
        // Rounding up would have the kernel freeze every thread for part of each period.
        if (quota > 0 && period > 0 && quota / period < cores) cores = quota / period;
    }
    return cores < 1 ? 1 : cores;
}

// `groups` is a file of "id:controllers:path" lines; version 2 names no controllers.
static int within_quota(int cores, const char *groups, const char *mount) {
    FILE *file = fopen(groups, "re");
    if (!file) return cores;
    char line[PATH_MAX], cpu_mount[PATH_MAX];
    snprintf(cpu_mount, sizeof cpu_mount, "%s/cpu", mount);
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (!group) continue;
        if (!*controllers) cores = within_group_quota(cores, mount, group);
        for (char *controller; (controller = strsep(&controllers, ","));)
            if (!strcmp(controller, "cpu")) cores = within_group_quota(cores, cpu_mount, group);
    }
    fclose(file);
    return cores;
}

static int available_cores(void) {
    cpu_set_t mask[8]; // one holds only 1024 CPUs
    int cores = sched_getaffinity(0, sizeof mask, mask) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                        : CPU_COUNT_S(sizeof mask, mask);
    return cores < 1 ? 1 : cores;
}

static int default_threads(void) {
    return within_quota(available_cores(), "/proc/self/cgroup", "/sys/fs/cgroup");
}
#endif
