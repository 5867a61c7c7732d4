#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define REQUIRE(condition)                               \
    do {                                                 \
        if (!(condition)) {                              \
            fprintf(stderr, "failed: %s\n", #condition); \
            exit(1);                                     \
        }                                                \
    } while (0)

/// Reads a count from each line of input, does that much work, and prints how many nanoseconds it took.
static void take_turns(void (*work)(long count)) {
    long count;
    while (scanf("%ld", &count) == 1) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        work(count);
        clock_gettime(CLOCK_MONOTONIC, &end);
        printf("%ld\n", (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec);
        fflush(stdout);
    }
}
