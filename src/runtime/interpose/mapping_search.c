/*
 * Two calls that must fail answer two questions by their errno, and bisection does the rest:
 *
 *   mmap() with MAP_FIXED_NOREPLACE, and no type of mapping   EEXIST if any part of the range is mapped
 *   mremap() that grows in place, into another mapping        EFAULT unless the range is within one mapping
 */
#include "runtime/interpose/mapping_search.h"

#include "base/pages.h"
#include "base/system_call.h"

#include <sys/mman.h>

/* The usual vm.mmap_min_addr, and the end of what the kernel gives out unasked. */
#define LOWEST_ADDRESS (64 * KB)
#define HIGHEST_ADDRESS ((UINT64_C(1) << USER_ADDRESS_BITS) - page_bytes())

/* A test that holds for each address up to some boundary, and for none past that. */
typedef bool address_test(const struct mapping_search *search, uintptr_t address);

static bool has_mapping(uintptr_t start, uintptr_t end)
{
    return SYSTEM_CALL(SYS_mmap, (long)start, (long)(end - start), PROT_NONE,
                       MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1) == -EEXIST;
}

/* `end` is below the top, so the highest mapping's last page is always in the way. */
static long try_growing(const struct mapping_search *search, uintptr_t end)
{
    return SYSTEM_CALL(SYS_mremap, (long)search->start, (long)(end - search->start),
                       (long)(search->top - search->start));
}

static bool has_mapping_above(const struct mapping_search *search, uintptr_t address)
{
    (void)search;
    return has_mapping(address, HIGHEST_ADDRESS);
}

static bool gap_reaches(const struct mapping_search *search, uintptr_t address)
{
    return !has_mapping(search->end, address);
}

static bool mapping_reaches(const struct mapping_search *search, uintptr_t address)
{
    long result = try_growing(search, address);
    return result == -ENOMEM || result == -EAGAIN;
}

/* The last page boundary for which the test holds. It is taken to hold for `low`, and not for `high`. */
static uintptr_t bisect(const struct mapping_search *search, address_test *holds, uintptr_t low,
                        uintptr_t high)
{
    while (high - low > page_bytes()) {
        uintptr_t middle = low + (high - low) / page_bytes() / 2 * page_bytes();
        if (holds(search, middle))
            low = middle;
        else
            high = middle;
    }
    return low;
}

bool mapping_search_works(void)
{
    return has_mapping(LOWEST_ADDRESS, HIGHEST_ADDRESS);
}

void mapping_search_init(struct mapping_search *search)
{
    *search = (struct mapping_search){.end = LOWEST_ADDRESS};
    search->top = bisect(search, has_mapping_above, LOWEST_ADDRESS, HIGHEST_ADDRESS) + page_bytes();
}

bool mapping_search_next(struct mapping_search *search)
{
    while (search->end < search->top) {
        bool adjoins = has_mapping(search->end, search->end + page_bytes());
        search->start = adjoins ? search->end : bisect(search, gap_reaches, search->end, search->top);
        search->end = search->start + page_bytes();
        if (search->end == search->top)
            return true;
        if (try_growing(search, search->end) == -EFAULT)
            continue;
        /* A sealed mapping, or one of huge pages, gives another error, and so comes page by page. */
        if (mapping_reaches(search, search->end))
            search->end = bisect(search, mapping_reaches, search->end, search->top);
        return true;
    }
    return false;
}
