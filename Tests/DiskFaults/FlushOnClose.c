// SoftHSM leaves the write of a token's file to fclose. Linked with DiskFaults.c, this lets a fault strike there too.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdio_ext.h>

int fclose(FILE *stream) {
    int flushed = __fpending(stream) > 0 ? fflush(stream) : 0;
    int closed = ((__typeof__(&fclose))dlsym(RTLD_NEXT, "fclose"))(stream);
    return flushed == 0 ? closed : EOF;
}
