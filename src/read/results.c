#include "read/results.h"

/* Whether the function comes from an ELF file, and not from the text of a kernel's log. */
static bool is_of_a_file(const struct symbols *symbols, uint32_t function)
{
    const struct symbol_module *module = symbols_module_of(symbols, function);
    return module && module->head.build_id_bytes;
}

bool results_read(struct symbols *symbols, const struct event *event, struct call_result *result)
{
    if (!(event->flags & EVENT_HAS_RESULT))
        return false;
    const uint8_t *known = symbols_result_type(symbols, event->function);
    unsigned type = known && *known < RESULT_TYPE_COUNT ? *known : RESULT_UNKNOWN;
    if (type == RESULT_ELSEWHERE && !symbols->omitted_result)
        symbols->omitted_result = event->function;
    if (type == RESULT_UNKNOWN && !symbols->untyped_result &&
        (known || is_of_a_file(symbols, event->function)))
        symbols->untyped_result = event->function;
    if (type == RESULT_VOID || type == RESULT_ELSEWHERE)
        return false;
    *result = (struct call_result){.bits = event->result};
    int64_t value = event->result >> 32 ? (int64_t)event->result : (int32_t)event->result;
    if (type != RESULT_UNKNOWN) {
        bool is_signed = type >= RESULT_SIGNED;
        unsigned spare = 64 - (8U << (type - (is_signed ? RESULT_SIGNED : RESULT_UNSIGNED)));
        result->bits = event->result << spare >> spare;
        value = is_signed ? (int64_t)(event->result << spare) >> spare : 0;
    }
    result->negative = value < 0 ? value : 0;
    return true;
}

void results_say_caveats(const struct symbols *symbols, caveat_callback *say)
{
    caveat_say_of_function(
        symbols, symbols->omitted_result, "some results",
        "are left out, since they are not integers, the optimiser may have dropped them, or functions "
        "share their code; "
        "--probe 'r FUNCTION $retval' fetches a float or a double",
        say);
    caveat_say_of_function(symbols, symbols->untyped_result, "results without debug information",
                           "are all of %" RESULT_REGISTER_NAME
                           ", even if the function returns a double or nothing; build with -g",
                           say);
}
