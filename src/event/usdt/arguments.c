#include "event/usdt/arguments.h"

/* Reads the [-]SIZE[f]@ that starts an argument. Returns its length, or 0 if there is none. */
static size_t read_type(struct span text, struct usdt_type *type)
{
    size_t first = span_starts_with(text, "-");
    size_t at = first;
    uint64_t size = 0;
    for (; at < text.length && is_digit(text.start[at]); at++)
        size = min_u64(size * 10 + digit_value(text.start[at]), UINT8_MAX);
    bool is_real = span_starts_with(span_after(text, at), "f@");
    if (at == first || !span_starts_with(span_after(text, at + is_real), "@"))
        return 0;
    bool fits = size <= sizeof(uint64_t) && !(size & (size - 1)) && (!is_real || size >= sizeof(float));
    *type = fits ? (struct usdt_type){(uint8_t)size, first && !is_real, is_real} : (struct usdt_type){0};
    return at + is_real + 1;
}

/* An operand may have blanks in it, so it goes on until the next type. The oldest notes have no types. */
static size_t operand_length(struct span text, bool has_types)
{
    size_t length = 0;
    while (length < text.length &&
           !(text.start[length] == ' ' &&
             (!has_types || read_type(span_after(text, length + 1), &(struct usdt_type){0}))))
        length++;
    return length;
}

size_t usdt_parse_arguments(const char *text, struct usdt_argument arguments[USDT_MAX_ARGUMENTS])
{
    size_t count = 0;
    for (struct span rest = span_of(text); count < USDT_MAX_ARGUMENTS; count++) {
        while (span_starts_with(rest, " "))
            rest = span_after(rest, 1);
        if (!rest.length)
            break;
        struct usdt_argument *argument = &arguments[count];
        argument->type = (struct usdt_type){.size = sizeof(uint64_t)};
        size_t type_length = read_type(rest, &argument->type);
        rest = span_after(rest, type_length);
        argument->text = (struct span){rest.start, operand_length(rest, type_length)};
        argument->operand = arch_parse_usdt_operand(argument->text);
        rest = span_after(rest, argument->text.length);
    }
    return count;
}
