/*
 * Chooses the windows at functions' exits, and works out which functions can have all of their exits seen in
 * place. A window ends with its exit, or takes in the padding after that, and starts as late as it can.
 */
#include "arch/patch.h"
#include "arch/relocation.h"
#include "base/pages.h"
#include "elf/departures.h"

#include <errno.h>

struct growing_window {
    uint64_t start;
    uint64_t end;
    bool is_plain;
    bool is_lone_return; /* its exit is a return that one store can write */
};

/* The exit's instruction and any padding that is needed. If that cannot be moved, the window ends before it.
 */
static struct growing_window start_window(const struct code_facts *code, const struct function *function,
                                          uint64_t address)
{
    struct growing_window window = {address, address, .is_plain = true};
    struct window_instruction read;
    if (!window_read(code, function, address, &read) || !read.is_movable)
        return window;
    window.end += read.instruction.length;
    window.is_plain = read.is_plain;
    window.is_lone_return = read.instruction.returns && read.instruction.length == 1;
    for (bool has_stopped = flow_stops(read.instruction.flow);
         has_stopped && window.end - address < JUMP_BYTES && window_read(code, function, window.end, &read) &&
         read.instruction.flow == FLOW_PADDING &&
         !code_has_target(code, function, window.end, window.end + read.instruction.length);)
        window.end += read.instruction.length;
    return window;
}

/* Whether the window's jump can be removed without a stop (see remove_jump() in runtime/patch/jumps.c). */
static bool is_removable(struct growing_window window, const struct departure *departure)
{
    return arch_can_rewrite(window.start) || (window.start == departure->address && window.is_lone_return);
}

/* Takes in earlier instructions until there is room for a removable jump, or until the window starts at
 * `limit`. */
static void grow_backwards(const struct code_facts *code, const struct function *function,
                           const struct departure *departure, uint64_t limit, struct growing_window *window)
{
    struct window_instruction read;
    for (const uint8_t *length = departure->lengths_before;
         (window->end - window->start < JUMP_BYTES || !is_removable(*window, departure)) &&
         window->start > limit && length < departure->lengths_before + COUNT_OF(departure->lengths_before) &&
         *length && !code_is_taken(code, window->start - *length, window->start) &&
         !code_has_target(code, function, window->start, window->start + 1) &&
         window_read(code, function, window->start - *length, &read) && read.is_movable &&
         !flow_is_call(read.instruction.flow) && !flow_stops(read.instruction.flow);
         length++) {
        window->start -= *length;
        window->is_plain &= read.is_plain;
    }
}

/* A short function may have room for one jump only. Its site then grows to hold the exit too. */
static bool join_entry(const struct code_facts *code, struct function *function, struct growing_window window)
{
    uint64_t address = site_of(function);
    if (!function->is_relocated || function->bytes_without_hop ||
        window.start != address + function->site_bytes || window.end - address > RELOCATED_MAX_BYTES ||
        code_has_target(code, function, window.start, max_u64(window.end, window.start + 1)))
        return false;
    for (struct window_instruction read; address < window.start; address += read.instruction.length)
        if (!window_read(code, function, address, &read) || flow_is_call(read.instruction.flow))
            return false;
    function->site_bytes = (uint8_t)(window.end - site_of(function));
    function->is_plain &= window.is_plain;
    function->is_one_instruction &= window.start == window.end;
    code_take(code, window.start, window.end);
    return true;
}

static void place_exit(const struct code_facts *code, struct function *function,
                       const struct departure *departure, struct function_exit *exit)
{
    uint64_t address = departure->address;
    uint64_t entry_end = site_of(function) + function->site_bytes;
    exit->is_in_entry = address < entry_end;
    if (!exit->is_in_entry) {
        struct growing_window window = start_window(code, function, address);
        if (window.start == window.end && exit->kind == EXIT_RETURN)
            return;
        grow_backwards(code, function, departure, entry_end, &window);
        exit->is_in_entry = window.end - window.start < JUMP_BYTES && join_entry(code, function, window);
        if (!exit->is_in_entry && window.end - window.start >= SHORT_JUMP_BYTES &&
            !code_is_taken(code, window.start, window.end) &&
            !code_has_target(code, function, window.start + 1, window.end)) {
            code_take(code, window.start, window.end);
            exit->offset = (uint32_t)(window.start - function->address);
            exit->bytes = (uint8_t)(window.end - window.start);
            exit->at = (uint8_t)(address - window.start);
            exit->is_plain = window.is_plain;
            exit->is_lone_return = window.is_lone_return && window.start == address;
            exit->is_one_instruction = window.start == address && exit->bytes >= JUMP_BYTES;
        }
    }
    if (exit->is_in_entry) {
        exit->offset = function->site_offset;
        exit->at = (uint8_t)(address - site_of(function));
    }
}

/* Its window must not hold an exit, which a copy made for the landing would not report. */
static bool place_landing(const struct code_facts *code, const struct function *function, uint64_t pad,
                          struct function_exit *exit)
{
    uint64_t start = pad + arch_site_offset(code_from(code, function, pad));
    struct window_extent window = window_from(code, function, start, JUMP_BYTES);
    if (!window.bytes || code_is_taken(code, start, start + window.bytes) ||
        code_has_target(code, function, pad + 1, start + 1))
        return false;
    code_take(code, start, start + window.bytes);
    *exit = (struct function_exit){.offset = (uint32_t)(start - function->address),
                                   .bytes = window.bytes,
                                   .kind = EXIT_LANDING,
                                   .is_plain = window.is_plain,
                                   .is_one_instruction = window.is_one_instruction};
    return true;
}

/* Adds the function's exits to the list. Returns false if it has a way out that is not understood. */
static bool add_exits(const struct code_facts *code, struct function *function, const struct departure *first,
                      const struct departure *end)
{
    struct function_list *list = code->list;
    for (const struct departure *departure = first; departure < end; departure++) {
        uint64_t target;
        int kind = departure_classify(code, departure, &target);
        /* It might be setjmp() or a switch of stacks, whose indirect jump is really a return. */
        if (kind == IS_UNKNOWN || (kind == EXIT_TAIL_CALL && departure->kind == DEPARTURE_INDIRECT_JUMP &&
                                   function->reads_return_address && function->was_analysed))
            return false;
        struct function_exit *exit = &list->exits[list->exit_count];
        *exit = (struct function_exit){target, .kind = (uint8_t)kind};
        if (kind == EXIT_RETURN || kind == EXIT_TAIL_CALL)
            place_exit(code, function, departure, exit);
        bool is_repeat = kind == EXIT_JUMP_ON && list->exit_count > function->first_exit &&
                         exit[-1].kind == EXIT_JUMP_ON && exit[-1].target == target;
        list->exit_count += kind != STAYS && kind != EXIT_LANDING && !is_repeat;
    }
    return true;
}

static bool is_seen(const struct function_list *list, const struct function_exit *exit)
{
    return exit->bytes || exit->is_in_entry ||
           (exit->target && list->items[function_list_index_at(list, exit->target)].has_exits_in_place);
}

/* A function loses its exits in place with the function that it leads to, and that may take several rounds.
 */
static void spread_failures(const struct function_list *list)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (struct function *function = list->items; function < list->items + list->count; function++) {
            for (uint32_t i = 0; function->has_exits_in_place && i < function->exit_count; i++) {
                function->has_exits_in_place = is_seen(list, &list->exits[function->first_exit + i]);
                has_changed |= !function->has_exits_in_place;
            }
        }
    }
}

static void find_exits(const struct code_facts *code, struct function *function)
{
    struct function_list *list = code->list;
    const struct departure *first = code->departures + facts_of(code, function)->first_departure;
    const struct departure *end = first;
    while (end < code->departures + code->departure_count && &list->items[end->function] == function)
        end++;
    function->first_exit = (uint32_t)list->exit_count;
    if (!is_understood(code, function))
        return;
    function->has_exits_in_place = (function_is_traceable(function) || function->obstacle == OBSTACLE_PART) &&
                                   add_exits(code, function, first, end);
    if (!function->has_exits_in_place)
        list->exit_count = function->first_exit;
    function->exit_count = (uint32_t)list->exit_count - function->first_exit;
    code_take(code, function->address, site_of(function) + function->bytes_without_hop);
    for (const struct departure *departure = first; departure < end; departure++)
        if (departure->kind == DEPARTURE_LANDING)
            list->exit_count +=
                place_landing(code, function, departure->address, &list->exits[list->exit_count]);
    function->landing_count = (uint32_t)list->exit_count - function->first_exit - function->exit_count;
}

static void find_hops(const struct code_facts *code, struct function *function)
{
    if (function->bytes_without_hop)
        function->hop = choose_hop(code, function, site_of(function) + function->late.bytes);
    if (function->bytes_without_hop && !function->hop.offset) {
        function_forgo_hop(function);
        return;
    }
    bool is_worth_it = true;
    for (uint32_t i = 0; i < function->exit_count; i++) {
        struct function_exit *exit = &code->list->exits[function->first_exit + i];
        if (!exit->bytes || exit->bytes >= JUMP_BYTES)
            continue;
        if (is_worth_it && !exit->target)
            exit->hop = choose_hop(code, function, function->address + exit->offset);
        if (!exit->hop.offset && code->usdt_sites)
            code_give_back(code, function->address + exit->offset,
                           function->address + exit->offset + exit->bytes);
        exit->bytes = exit->hop.offset ? exit->bytes : 0;
        is_worth_it &= exit->bytes || exit->target;
    }
}

/* Windows come first, since each can be in one place only. Hops then share the room that is left. */
int choose_exits(const struct code_facts *code)
{
    struct function_list *list = code->list;
    struct function *const end = list->items + list->count;
    list->exit_capacity = code->departure_count;
    list->exits = pages_create(list->exit_capacity * sizeof *list->exits);
    if (!list->exits)
        return -ENOMEM;
    for (struct function *function = list->items; function < end; function++) {
        if (function->obstacle == OBSTACLE_MAY_FAULT && is_understood(code, function))
            choose_short_entry(code, function);
        code_take(code, function->address, site_of(function) + function->site_bytes);
        find_exits(code, function);
    }
    int result = choose_usdt_windows(code);
    for (struct function *function = list->items; function < end; function++)
        find_hops(code, function);
    choose_usdt_hops(code);
    spread_failures(list);
    return result;
}
