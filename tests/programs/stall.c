/*
 * Preloaded into a reader, this makes its read take for ever. It stalls at the chunk of records numbered
 * $STALL_AT, or at the first one after a file "stall" has appeared, and then writes its pid to "stalled".
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The chunks that describe a small program's trace are shorter than this. */
#define LEAST_RECORD_BYTES 8192

typedef size_t decompressor(void *context, void *out, size_t room, const void *in, size_t size);
decompressor ZSTD_decompressDCtx;

size_t ZSTD_decompressDCtx(void *context, void *out, size_t room, const void *in, size_t size)
{
    static long chunks;
    const char *limit = getenv("STALL_AT");
    if (room >= LEAST_RECORD_BYTES &&
        (limit ? __atomic_add_fetch(&chunks, 1, __ATOMIC_RELAXED) >= strtol(limit, NULL, 10)
               : access("stall", F_OK) == 0)) {
        FILE *file = fopen("stalled", "w");
        fprintf(file, "%d\n", getpid());
        fclose(file);
        for (;;)
            pause();
    }
    return ((decompressor *)dlsym(RTLD_NEXT, "ZSTD_decompressDCtx"))(context, out, room, in, size);
}
