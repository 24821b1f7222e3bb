/*
 * Chooses a window for each USDT site. The site is a NOP, which is too short for a jump, so the instructions
 * beside it are relocated. They come before the NOP, after it, or on both sides:
 *
 *     load a value  ┐ one choice, whose hook runs after its copy
 *     copy another  ┘
 *     NOP
 *     call parse    ] another, whose hook runs first
 *
 * The best window is one instruction that leaves the NOP alone. Its jump can be planted while threads run,
 * and other tools can still put their breakpoints on the NOP.
 *
 * Entries and exits have chosen their windows by now, but not their hops. A site that finds no room of its
 * own shares one of those, its *host*, which grows to reach the NOP if it must.
 */
#include "arch/patch.h"
#include "arch/relocation.h"
#include "arch/usdt.h"
#include "base/pages.h"
#include "elf/code_facts.h"

#include <errno.h>

/* What speaks against a window. Each outweighs all that are less. */
enum drawback {
    COVERS_NOP_AT_START = 1, /* a debugger's breakpoint still works there, but not the kernel's */
    IS_SHARED = 2,
    CHANGES_ITS_HOST = 4,
    COVERS_NOP = 8,
    NEEDS_STOP_TO_PLANT = 16,
    NEEDS_STOP_TO_REMOVE = 32,
    MAY_FAULT = 64,
    IS_NO_WINDOW = 128,
};

struct usdt_candidate {
    uint64_t start;
    uint64_t end;
    bool may_fault;
    bool is_one_instruction;
    bool is_shared;
    unsigned drawbacks;
    /* Its host is one of these, or another site's own window. */
    bool is_entry;
    struct function_exit *exit;
};

/* The search for one site. */
struct usdt_search {
    const struct code_facts *code;
    struct function *function;
    struct usdt_window *siblings; /* those of the function, this one included */
    size_t sibling_count;
    uint64_t site;
    bool is_held; /* a window covers its NOP already. It must share that, so that windows keep the sites'
                     order */
    struct usdt_candidate best;
};

static bool has_target(const struct usdt_search *search, uint64_t start, uint64_t end)
{
    return code_has_target(search->code, search->function, start, end);
}

/* Returns whether the instruction can run elsewhere at all. A trap cannot: its address is all that it gives.
 */
static bool read_instruction(const struct usdt_search *search, uint64_t address,
                             struct window_instruction *read)
{
    if (address - search->function->address >= search->function->size ||
        !window_read(search->code, search->function, address, read))
        return false;
    read->is_movable |= arch_is_usdt_nop(code_from(search->code, search->function, address));
    enum flow flow = read->instruction.flow;
    return read->is_movable ||
           (relocation_accepts(&read->instruction) && flow != FLOW_END && flow != FLOW_PADDING);
}

static void offer(struct usdt_search *search, struct usdt_candidate window)
{
    bool is_removable = arch_can_rewrite(window.start);
    window.drawbacks |= (window.start == search->site ? COVERS_NOP_AT_START : 0) |
                        (window.is_shared ? IS_SHARED : 0) |
                        (window.start < search->site && window.end > search->site ? COVERS_NOP : 0) |
                        (window.is_one_instruction && is_removable ? 0 : NEEDS_STOP_TO_PLANT) |
                        (is_removable ? 0 : NEEDS_STOP_TO_REMOVE) | (window.may_fault ? MAY_FAULT : 0);
    if (window.drawbacks < search->best.drawbacks)
        search->best = window;
}

/* Whether every way through the window is a way through the site, and the reverse. */
static bool is_at_site(const struct usdt_search *search, uint64_t start, uint64_t end)
{
    return !has_target(search, min_u64(start, search->site) + 1, max_u64(end, search->site + 1));
}

/* Offers the shortest window from `start` that has `least` bytes, and that reaches the site. */
static void offer_own(struct usdt_search *search, uint64_t start, size_t least)
{
    struct usdt_candidate window = {start, start, .is_one_instruction = true};
    struct window_instruction read;
    bool is_live = true;
    while (is_live && (window.end - start < least || window.end < search->site)) {
        if (!read_instruction(search, window.end, &read))
            return;
        window.is_one_instruction &= window.end == start;
        window.may_fault |= !read.is_movable;
        window.end += read.instruction.length;
        /* A call returns to the instruction after it, and not to the trampoline. */
        bool is_call = flow_is_call(read.instruction.flow);
        is_live = !is_call && !flow_stops(read.instruction.flow);
        if ((!is_live && window.end <= search->site) || (is_call && window.end - start < least))
            return;
    }
    for (; window.end - start < least; window.end += read.instruction.length)
        if (!window_read(search->code, search->function, window.end, &read) ||
            read.instruction.flow != FLOW_PADDING)
            return;
    if (window.end - start <= RELOCATED_MAX_BYTES && is_at_site(search, start, window.end) &&
        !code_is_taken(search->code, start, window.end))
        offer(search, window);
}

static void offer_all_own(struct usdt_search *search, const struct departure *site, size_t least)
{
    uint64_t start = site->address;
    offer_own(search, start + USDT_NOP_BYTES, least);
    offer_own(search, start, least);
    /* What comes before may be the end of a restartable sequence, which works only at its own address. */
    if (elf_section_named(search->code->file, "__rseq_cs"))
        return;
    for (size_t i = 0; i < LENGTHS_KEPT && site->lengths_before[i]; i++)
        offer_own(search, start -= site->lengths_before[i], least);
}

/* Whether the code goes on from `start` to `end`. If it is `added` to a host, it must also be free and
 * simple. */
static bool runs_through(const struct usdt_search *search, uint64_t start, uint64_t end, bool is_added)
{
    struct window_instruction read;
    for (uint64_t address = start; address < end; address += read.instruction.length) {
        if (!read_instruction(search, address, &read))
            return false;
        enum flow flow = read.instruction.flow;
        if (flow_is_call(flow) || flow_stops(flow) || (is_added && (!read.is_movable || flow == FLOW_BRANCH)))
            return false;
    }
    return !is_added || !code_is_taken(search->code, start, end);
}

/* The hook of an entry or a landing stays at its window's start, and that of an exit at the end. */
static void offer_host(struct usdt_search *search, struct usdt_candidate host)
{
    uint64_t site = search->site;
    if (search->is_held)
        return;
    if ((search->is_held = site - host.start < host.end - host.start))
        search->best.drawbacks = IS_NO_WINDOW;
    struct usdt_candidate window = host;
    bool is_exit = host.exit && host.exit->kind != EXIT_LANDING;
    bool is_landing = host.exit && !is_exit;
    if (site >= host.end) {
        window.end = site;
        if (is_exit || site - host.start > RELOCATED_MAX_BYTES || has_target(search, host.end, site + 1) ||
            !runs_through(search, host.start, host.end, false) || !runs_through(search, host.end, site, true))
            return;
    } else if (site < host.start) {
        window.start =
            site + USDT_NOP_BYTES - (host.end - site - USDT_NOP_BYTES < JUMP_BYTES ? USDT_NOP_BYTES : 0);
        if (host.is_entry || is_landing || host.end - window.start > RELOCATED_MAX_BYTES ||
            has_target(search, site + 1, host.start + 1) ||
            !runs_through(search, window.start, host.start, true))
            return;
    }
    bool has_grown = window.end - window.start != host.end - host.start;
    window.is_one_instruction &= !has_grown;
    window.drawbacks |= has_grown ? CHANGES_ITS_HOST : 0;
    /* A hop is right only for the window that it was chosen for. */
    if ((search->is_held || is_understood(search->code, search->function)) &&
        (window.end - window.start >= JUMP_BYTES || (!has_grown && !host.is_shared)))
        offer(search, window);
}

static void offer_all_hosts(struct usdt_search *search)
{
    struct function *function = search->function;
    uint64_t entry = site_of(function);
    if (function->bytes_without_hop && search->site < entry + function->bytes_without_hop)
        function_forgo_hop(function);
    /* A call of __fentry__ is skipped and not relocated, and has no room for a hook after it. */
    if (function->site_bytes && !function->bytes_without_hop &&
        (function->is_relocated || !function->was_analysed))
        offer_host(search, (struct usdt_candidate){
                               entry + function->late.bytes, entry + function->site_bytes,
                               .may_fault = function->obstacle == OBSTACLE_MAY_FAULT,
                               .is_one_instruction = function->is_one_instruction, .is_shared = true,
                               .drawbacks = function->is_relocated ? 0 : CHANGES_ITS_HOST, .is_entry = true});
    for (uint32_t i = 0; i < function->exit_count + function->landing_count; i++) {
        struct function_exit *exit = &search->code->list->exits[function->first_exit + i];
        uint64_t start = function->address + exit->offset;
        if (exit->bytes)
            offer_host(search, (struct usdt_candidate){start, start + exit->bytes,
                                                       .is_one_instruction = exit->is_one_instruction,
                                                       .is_shared = true, .exit = exit});
    }
    for (const struct usdt_window *other = search->siblings; other < search->siblings + search->sibling_count;
         other++)
        if (other->bytes && !other->is_shared)
            offer_host(search, (struct usdt_candidate){other->start, other->start + other->bytes,
                                                       .may_fault = other->may_fault,
                                                       .is_one_instruction = other->is_one_instruction});
}

static void stretch_host(const struct usdt_search *search)
{
    const struct usdt_candidate *best = &search->best;
    struct function *function = search->function;
    if (best->is_entry) {
        function->site_bytes = (uint8_t)(best->end - site_of(function));
        function->is_relocated = true;
        function->is_plain = false;
        function->is_one_instruction = best->is_one_instruction;
    } else if (best->exit) {
        uint32_t offset = (uint32_t)(best->start - function->address);
        *best->exit = (struct function_exit){best->exit->target, offset, (uint8_t)(best->end - best->start),
                                             (uint8_t)(best->exit->at + best->exit->offset - offset),
                                             .kind = best->exit->kind};
    }
}

/* Gives the best window to the site, and to the others that it holds. */
static void take_best(const struct usdt_search *search, struct usdt_window *chosen, struct hop hop)
{
    const struct usdt_candidate *best = &search->best;
    if (best->drawbacks & CHANGES_ITS_HOST)
        stretch_host(search);
    code_take(search->code, best->start, best->end);
    struct usdt_window window = {.start = best->start,
                                 .bytes = (uint8_t)(best->end - best->start),
                                 .hop = hop,
                                 .may_fault = best->may_fault,
                                 .is_one_instruction = best->is_one_instruction,
                                 .is_shared = best->is_shared};
    for (struct usdt_window *other = search->siblings; other < search->siblings + search->sibling_count;
         other++) {
        bool is_held = other->bytes && other->start - best->start < window.bytes;
        if (is_held && window.bytes < JUMP_BYTES)
            window.hop = other->hop;
        window.site = other->site;
        if (is_held)
            *other = window;
    }
    window.site = chosen->site;
    *chosen = window;
}

static void choose_window(struct usdt_search search, const struct departure *site, struct usdt_window *window,
                          bool may_hop)
{
    bool is_opaque = !is_understood(search.code, search.function);
    search.site = site->address;
    search.best.drawbacks = IS_NO_WINDOW;
    offer_all_hosts(&search);
    if (!is_opaque && !search.is_held)
        offer_all_own(&search, site, JUMP_BYTES);
    struct hop hop = {0};
    if (search.best.drawbacks == IS_NO_WINDOW && may_hop && !is_opaque && !search.is_held) {
        offer_all_own(&search, site, SHORT_JUMP_BYTES);
        if (search.best.drawbacks == IS_NO_WINDOW)
            return;
        code_take(search.code, search.best.start, search.best.end);
        hop = choose_hop(search.code, search.function, search.best.start);
        search.best.is_one_instruction = false;
        if (!hop.offset)
            return;
    }
    if (search.best.drawbacks == IS_NO_WINDOW)
        window->is_opaque = is_opaque;
    else
        take_best(&search, window, hop);
}

static int list_sites(const struct code_facts *code)
{
    struct function_list *list = code->list;
    const struct departure *const end = code->departures + code->departure_count;
    size_t count = 0;
    for (const struct departure *departure = code->departures; departure < end; departure++)
        count += departure->kind == DEPARTURE_USDT;
    if (!(list->usdt_windows = count ? pages_create(count * sizeof *list->usdt_windows) : NULL))
        return count ? -ENOMEM : 0;
    for (const struct departure *departure = code->departures; departure < end; departure++)
        if (departure->kind == DEPARTURE_USDT)
            list->usdt_windows[list->usdt_count++].site = departure->address;
    return 0;
}

static void choose_all(const struct code_facts *code, bool may_hop)
{
    struct function_list *list = code->list;
    struct usdt_window *const end = list->usdt_windows + list->usdt_count;
    struct usdt_search search = {code, .function = NULL};
    const struct departure *site = code->departures;
    for (struct usdt_window *window = list->usdt_windows; window < end; window++, site++) {
        while (site->kind != DEPARTURE_USDT)
            site++;
        struct function *function = &list->items[site->function];
        if (search.function != function) {
            search = (struct usdt_search){code, function, .siblings = window};
            while (window + search.sibling_count < end &&
                   function_list_index_at(list, window[search.sibling_count].site) == site->function)
                search.sibling_count++;
        }
        if (!window->bytes)
            choose_window(search, site, window, may_hop);
    }
}

int choose_usdt_windows(const struct code_facts *code)
{
    int result = code->usdt_sites ? list_sites(code) : 0;
    if (code->list->usdt_count)
        choose_all(code, false);
    return result;
}

void choose_usdt_hops(const struct code_facts *code)
{
    if (code->list->usdt_count)
        choose_all(code, true);
}

const struct usdt_window *function_list_usdt_window(const struct function_list *list, uint64_t site)
{
    size_t first = 0;
    for (size_t end = list->usdt_count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (list->usdt_windows[middle].site < site)
            first = middle + 1;
        else
            end = middle;
    }
    return first < list->usdt_count && list->usdt_windows[first].site == site ? &list->usdt_windows[first]
                                                                              : NULL;
}

const char *usdt_window_obstacle(const struct usdt_window *window)
{
    if (!window)
        return "it lies in no function that ftrail can decode";
    if (window->is_opaque)
        return "its function has no unwind rules, or has jumps that ftrail cannot follow";
    return window->bytes ? NULL : "there is no room for a jump beside it";
}

const char *usdt_analysis_failure(int failure)
{
    return failure == -ENOMEM ? "out of memory"
                              : "that needs " DECODER_LIBRARY_WANTED ", which could not be loaded";
}
