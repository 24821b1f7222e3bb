/* Unpacks an input that zstd or xz has compressed. gzip is left to zlib's own streams, in input.c. */
#pragma once

#include "format/import/lines.h"

/* The name of the program that has compressed a file with this start, or NULL if it does not seem to be. */
const char *packer_of(struct span start);

struct unpacker;

/* `packer` is from packer_of(). Fails with -ENOTSUP, and says what to do, if it cannot be unpacked. */
int unpacker_create(const char *packer, struct byte_source *packed, struct unpacker **unpacker,
                    struct error *error);
void unpacker_destroy(struct unpacker *unpacker);

/* Fills `bytes`, unless the input ends first. Returns their count, or a negative errno. */
ssize_t unpacker_read(struct unpacker *unpacker, void *bytes, size_t size, struct error *error);
/* Whether the input has ended before the end of what was packed. */
bool unpacker_is_cut(const struct unpacker *unpacker);
