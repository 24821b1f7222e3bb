#include "ring/append.h"

#include <errno.h>

int ring_append(const struct ring *ring, struct open_run *run, const struct sync_payload *sync,
                struct encoded_records records, bool overwrite)
{
    struct append_staging staging;
    struct append append = append_begin(ring, &staging);
    append.more = records.start;
    append.more_words = (size_t)(records.end - records.start);
    bool starts_run = append.old_commit != run->commit || !run_accepts(&run->sync, sync);
    uint32_t *out =
        append_reserve(&append, ring, append.more_words * sizeof *out, overwrite, &staging, &starts_run);
    if (!out)
        return -ENOBUFS;
    if (starts_run) {
        out = encode_sync(out, sync);
        run->sync = *sync;
    }
    append_prepare(&append, ring, out, records.is_counted);
    append_commit_locked(&append);
    run->commit = append.new_commit;
    return 0;
}
