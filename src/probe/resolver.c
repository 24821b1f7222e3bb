#include "probe/resolver.h"

#include "arch/arch.h"

#include <dwarf.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

int probe_refuse(struct span line, struct probe_failure failure, struct error *error)
{
    error_format(error, "bad probe; an example is 'f:NAME FUNCTION size=$arg1:u32 path=+0($arg2):string'");
    error_point(error, failure.reason, line, (size_t)(failure.at - line.start));
    error->source = span_starts_with(line, "f") ? "trace_fprobe" : "trace_kprobe";
    return -EINVAL;
}

int resolver_refuse(const struct resolver *resolver, const char *reason, const char *at)
{
    return reason ? probe_refuse(resolver->line, (struct probe_failure){reason, at}, resolver->error) : 0;
}

static int refuse_name(const struct resolver *resolver, const char *reason, struct span name,
                       const char *known)
{
    error_format(resolver->error, "bad probe; the names there are: %s", *known ? known : "none");
    error_point(resolver->error, reason, resolver->line, (size_t)(name.start - resolver->line.start));
    return -EINVAL;
}

bool resolver_describe_function(struct resolver *resolver)
{
    struct probe_site *site = &resolver->site;
    if (resolver->has_looked)
        return resolver->is_described;
    if (!resolver->is_open) {
        probe_site_open(site, resolver->scope, resolver->head.target);
        if (*site->path)
            callee_file_init(&resolver->file, site->path);
    }
    resolver->is_open = resolver->has_looked = true;
    resolver->entry = probe_site_choose(site, resolver->namesake);
    resolver->is_described = resolver->entry == ENTRY_FOUND &&
                             callee_init(&resolver->callee, &resolver->file, &site->function) &&
                             resolver->callee.start == site->chosen.address;
    if (resolver->is_described)
        parameters_locate(&resolver->callee, &resolver->parameters);
    return resolver->is_described;
}

int resolver_require_function(struct resolver *resolver, struct span word)
{
    return resolver_describe_function(resolver)
               ? 0
               : probe_site_refuse(&resolver->site, resolver->entry, word, resolver->error);
}

struct span resolver_take_identifier(struct span *rest)
{
    struct span name = {rest->start, span_starts_with(*rest, "$")};
    for (size_t step = 1; step && name.length < rest->length; name.length += step)
        step = span_starts_with(span_after(*rest, name.length), "::")
                   ? 2
                   : is_word_character(name.start[name.length]);
    *rest = span_after(*rest, name.length);
    return name;
}

const char *resolver_start_at_parameter(const struct resolver *resolver, const struct parameter *parameter,
                                        struct operand *value)
{
    return operand_of_parameter(parameter, resolver->head.is_return, value);
}

const char *resolver_start_at_result(struct resolver *resolver, struct operand *value)
{
    return resolver->head.is_return ? operand_of_result(&resolver->callee, value)
                                    : "$retval is not available on function entry";
}

/* A static variable is fetched by its offset in the file or among the thread-local ones, since its name need
 * not be unique. An exported one is fetched by name, since it may live in another module. */
static int start_at_variable(const struct resolver *resolver, Dwarf_Die *variable, struct span name,
                             struct operand *value)
{
    Dwarf_Attribute attribute;
    const char *symbol = dwarf_formstring(dwarf_attr_integrate(variable, DW_AT_linkage_name, &attribute));
    uint64_t address = variable_address(variable);
    bool is_external = dwarf_hasattr_integrate(variable, DW_AT_external);
    uint64_t offset;
    bool is_thread_local = variable_thread_offset(variable, &offset);
    if (!address && !is_thread_local && (!is_external || dwarf_hasattr(variable, DW_AT_location)))
        return resolver_refuse(resolver, "The compiler has left this variable no address", name.start);
    if (!symbol)
        symbol = dwarf_diename(variable);
    if (is_external)
        snprintf(value->base, sizeof value->base, "@%s", symbol);
    else
        snprintf(value->base, sizeof value->base, is_thread_local ? "$tls" : "@");
    if (!is_external)
        value->offset = (int64_t)(is_thread_local ? offset : address - resolver->site.file_start);
    value->is_in_memory = true;
    value->variable = is_external ? address : resolver->site.file_start;
    value->sure_reads = is_constant_or_volatile(variable);
    value->name = span_of(dwarf_diename(variable));
    return 0;
}

static int start_value(struct resolver *resolver, struct span name, struct operand *value)
{
    value->name = span_after(name, span_starts_with(name, "$"));
    if (span_is(name, "$retval"))
        return resolver_refuse(resolver, resolver_start_at_result(resolver, value), name.start);
    char known[TEXT_BYTES] = "";
    for (size_t i = 0; i < resolver->parameters.count; i++) {
        const struct parameter *parameter = &resolver->parameters.items[i];
        if (parameter->name && span_is(name, parameter->name))
            return resolver_refuse(resolver, resolver_start_at_parameter(resolver, parameter, value),
                                   name.start);
        text_append(known, sizeof known, ", ", parameter->name ? parameter->name : "(unnamed)");
    }
    Dwarf_Die variable;
    if (!probe_site_find_variable(&resolver->site, name, &variable) || !type_of(&variable, &value->type))
        return refuse_name(resolver, "This is neither a parameter nor a global variable", name, known);
    return start_at_variable(resolver, &variable, name, value);
}

static int follow_members(const struct resolver *resolver, struct span *rest, struct operand *value)
{
    for (bool is_arrow; (is_arrow = span_starts_with(*rest, "->")) || span_starts_with(*rest, ".");) {
        operand_follow_reference(value);
        if (is_arrow && !is_pointer(&value->type))
            return resolver_refuse(resolver, "This is not a pointer", rest->start);
        if (is_pointer(&value->type)) {
            operand_dereference(value);
            if (!type_of(&value->type, &value->type))
                return resolver_refuse(resolver, "This points to void; use +OFFSET(...)", rest->start);
        }
        if (dwarf_hasattr(&value->type, DW_AT_declaration))
            return resolver_refuse(resolver, UNDEFINED_STRUCT, rest->start);
        *rest = span_after(*rest, is_arrow ? 2 : 1);
        value->name = resolver_take_identifier(rest);
        char known[TEXT_BYTES] = "";
        if (!operand_take_member(value, known))
            return refuse_name(resolver, "This field is not found", value->name, known);
        const char *reason = is_scalar(&value->type) ? operand_settle(value, size_of(&value->type)) : NULL;
        if (reason)
            return resolver_refuse(resolver, reason, value->name.start);
    }
    return 0;
}

int resolver_evaluate(struct resolver *resolver, struct span name, struct span *rest, struct operand *value)
{
    int result = start_value(resolver, name, value);
    return result < 0 ? result : follow_members(resolver, rest, value);
}
