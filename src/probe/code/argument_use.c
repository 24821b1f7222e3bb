#include "probe/code/argument_use.h"

#define MOST_STEPS 1024
#define MOST_PATHS 128

static const uint8_t numbers[ARGUMENT_REGISTER_COUNT] = {ARGUMENT_REGISTERS};

/* A way through the code that is yet to be followed, or has been. */
struct code_path {
    uint64_t address;
    uint64_t unwritten; /* the argument registers that still have their values from the entry */
};

struct argument_search {
    struct code_path paths[MOST_PATHS];
    size_t count;
    size_t steps;
    uint64_t read;
    /* Where it is not 0, only the code up to here counts, from the first path's address on. */
    uint64_t end;
    uint64_t read_intact; /* by an instruction that does not also write the register */
};

static void add_path(struct argument_search *search, struct code_path path)
{
    for (size_t i = 0; path.address && i < search->count; i++)
        if (search->paths[i].address == path.address)
            path.unwritten &= ~search->paths[i].unwritten;
    if (path.address && path.unwritten && search->count < MOST_PATHS)
        search->paths[search->count++] = path;
}

/* A callee may read what its caller has passed on, and has overwritten it all by the time that it returns. */
static void follow_path(struct argument_search *search, const struct machine_code *code,
                        struct code_path path)
{
    for (struct step step; search->steps++ < MOST_STEPS && machine_code_step(code, path.address, &step);) {
        /* A push of any register aligns the stack. */
        if (step.flow != FLOW_PADDING && (step.effect != EFFECT_PUSH || step.from.is_memory)) {
            search->read |= step.reads & path.unwritten;
            search->read_intact |= step.reads & ~step.writes & path.unwritten;
        }
        path = (struct code_path){step.next, path.unwritten & ~step.writes};
        if (!search->end || (step.target > search->paths->address && step.target < search->end))
            add_path(search, (struct code_path){step.target, path.unwritten});
        if (step.returns || flow_stops(step.flow) || flow_is_call(step.flow) || !path.unwritten)
            return;
    }
}

/* A variadic callee saves registers that it was never given, so calls are not followed. */
bool argument_register_is_used(const struct machine_code *code, uint64_t start, uint64_t end, size_t index)
{
    struct argument_search search = {
        .paths = {{start, REGISTER_BIT(numbers[index])}}, .count = 1, .end = end};
    for (size_t i = 0; i < search.count; i++)
        follow_path(&search, code, search.paths[i]);
    return search.read_intact;
}

unsigned argument_registers_read(const struct machine_code *code, uint64_t address)
{
    struct argument_search search = {.paths = {{.address = address}}, .count = 1};
    for (size_t i = 0; i < ARGUMENT_REGISTER_COUNT; i++)
        search.paths->unwritten |= REGISTER_BIT(numbers[i]);
    for (size_t i = 0; i < search.count; i++)
        follow_path(&search, code, search.paths[i]);
    unsigned count = ARGUMENT_REGISTER_COUNT;
    while (count && !(search.read & REGISTER_BIT(numbers[count - 1])))
        count--;
    return count;
}
