#include "analysis/memory_profile.h"

#include <errno.h>
#include <search.h>
#include <string.h>

/* A block that has not been freed, whose owner is its process; or a return address, whose owner is its image.
 */
struct known_address {
    uint32_t owner;
    uint64_t address;
    size_t site;    /* an index into the profile's sites */
    uint64_t bytes; /* of a block */
};

/* What identifies a site in every process. Without a name, `offset` is the address. */
struct site_key {
    const char *name; /* of its function, or else of its module */
    bool is_in_function;
    uint32_t function_size;
    uint64_t offset;
    size_t site;
};

struct memory_pass {
    struct sink sink;
    struct memory_profile *profile;
    uint32_t allocation_id;
    uint32_t free_id;
    /* These are trees of <search.h>. */
    void *blocks;
    void *return_addresses;
    void *site_keys;
};

static int compare_addresses(const void *a, const void *b)
{
    const struct known_address *first = a;
    const struct known_address *second = b;
    if (first->address != second->address)
        return first->address < second->address ? -1 : 1;
    return (first->owner > second->owner) - (first->owner < second->owner);
}

static int compare_site_keys(const void *a, const void *b)
{
    const struct site_key *first = a;
    const struct site_key *second = b;
    if (first->offset != second->offset)
        return first->offset < second->offset ? -1 : 1;
    if (first->function_size != second->function_size)
        return first->function_size < second->function_size ? -1 : 1;
    if (first->is_in_function != second->is_in_function)
        return first->is_in_function ? -1 : 1;
    return strcmp(first->name, second->name);
}

/* Returns the item that equals `key`. If the tree has none, a copy of `key` is added. */
static void *find_or_add(void **tree, const void *key, size_t size,
                         int (*compare)(const void *, const void *))
{
    void *const *found = tfind(key, tree, compare);
    if (found)
        return *found;
    void *copy = memcpy(allocate_zeroed(1, size), key, size);
    if (!tsearch(copy, tree, compare))
        abort();
    return copy;
}

static struct site_key key_of(struct symbols *symbols, const struct location *location)
{
    if (location->function)
        return (struct site_key){.name = symbols_label(symbols, location->function)->text,
                                 .is_in_function = true,
                                 .function_size = location->size,
                                 .offset = location->offset};
    if (location->module)
        return (struct site_key){.name = location->module, .offset = location->offset};
    return (struct site_key){.name = "", .offset = location->address};
}

static size_t site_of(struct memory_pass *pass, uint32_t image, uint64_t return_address)
{
    struct memory_profile *profile = pass->profile;
    struct known_address wanted = {.owner = image, .address = return_address, .site = SIZE_MAX};
    struct known_address *known =
        find_or_add(&pass->return_addresses, &wanted, sizeof wanted, compare_addresses);
    if (known->site != SIZE_MAX)
        return known->site;
    struct location location = symbols_locate_caller(&profile->trace->symbols, image, return_address);
    struct site_key key = key_of(&profile->trace->symbols, &location);
    key.site = profile->sites.count;
    const struct site_key *found = find_or_add(&pass->site_keys, &key, sizeof key, compare_site_keys);
    if (found->site == profile->sites.count)
        ARRAY_PUSH(profile->sites, (struct memory_site){.location = location});
    return known->site = found->site;
}

static void free_block(struct memory_pass *pass, const struct known_address *key)
{
    struct known_address *const *found = tfind(key, &pass->blocks, compare_addresses);
    if (!found)
        return;
    struct known_address *block = *found;
    struct memory_usage *usage = &pass->profile->sites.items[block->site].usage;
    usage->leaked_blocks--;
    usage->leaked_bytes -= block->bytes;
    tdelete(key, &pass->blocks, compare_addresses);
    free(block);
}

static void add_usage(struct memory_usage *sum, struct memory_usage more)
{
    sum->blocks += more.blocks;
    sum->bytes += more.bytes;
    sum->leaked_blocks += more.leaked_blocks;
    sum->leaked_bytes += more.leaked_bytes;
}

static void take(struct sink *sink, const struct event *event)
{
    struct memory_pass *pass = (struct memory_pass *)sink;
    if (event->kind != EVENT_RECORD ||
        (event->function != pass->allocation_id && event->function != pass->free_id))
        return;
    struct memory_record record = {0};
    record_copy(event->record, &record, sizeof record);
    if (!record.block)
        return;

    /* An address that is allocated again must have been freed, whether or not the trace shows that. */
    struct known_address block = {.owner = event->task->pid, .address = record.block, .bytes = record.bytes};
    free_block(pass, &block);
    if (event->function == pass->free_id) {
        pass->profile->knows_frees = true;
        return;
    }
    block.site = site_of(pass, event->task->image, record.call_site);
    add_usage(&pass->profile->sites.items[block.site].usage,
              (struct memory_usage){1, block.bytes, 1, block.bytes});
    find_or_add(&pass->blocks, &block, sizeof block, compare_addresses);
}

int memory_profile_init(struct memory_profile *profile, struct trace *trace, struct narrowing *narrowing,
                        progress_callback *progress, struct error *error)
{
    *profile = (struct memory_profile){.trace = trace};
    struct memory_pass pass = {.sink.take = take,
                               .profile = profile,
                               .allocation_id = symbols_builtin_id(&trace->symbols, BUILTIN_KMALLOC),
                               .free_id = symbols_builtin_id(&trace->symbols, BUILTIN_KFREE)};
    if (!pass.allocation_id)
        return FAIL(error, ENODATA, "%s has no allocations; record them with -e kmem", trace->name);
    /* A recording lists only the events that were on. A live trail, which has no ending, lists them all. */
    profile->knows_frees = pass.free_id && trace->end.ending != ENDING_UNKNOWN;
    /* Otherwise every block that -e has chosen would seem to have leaked. */
    narrowing_keep_event(narrowing, pass.free_id);
    unsigned reasons = narrowing_replay(narrowing, &pass.sink, progress) & (REASON_LOST | REASON_PARTIAL);
    profile->allocated_mark = mark_of(FIGURE_CALLS, reasons);
    profile->leaked_mark = mark_estimated(reasons);
    for (size_t i = 0; i < profile->sites.count; i++)
        add_usage(&profile->total, profile->sites.items[i].usage);
    tdestroy(pass.blocks, free);
    tdestroy(pass.return_addresses, free);
    tdestroy(pass.site_keys, free);
    return 0;
}

void memory_profile_deinit(struct memory_profile *profile)
{
    free(profile->sites.items);
}
