/* The lines that tell of records which the log lacks. */
#include "format/import/text_parser.h"

#include <inttypes.h>
#include <string.h>

static void add_loss(struct text_parser *parser, uint64_t cpu, uint64_t count)
{
    struct text_losses *losses = &parser->losses;
    count = min_u64(count, LOG_MAX_LOSS);
    /*
     * The header of ftrail's own report includes the losses that later lines show, so they must not count
     * twice.
     */
    if (losses->overwritten) {
        struct item *overwritten = &parser->log->items.items[losses->overwritten - 1];
        overwritten->value = excess_over(overwritten->value, count);
    }
    log_add(parser->log,
            (struct item){.kind = ITEM_LOST, .cpu = (uint16_t)min_u64(cpu, CPU_UNKNOWN), .value = count});
}

static void add_uncounted_loss(struct text_parser *parser, uint64_t cpu)
{
    parser->log->uncounted_losses++;
    add_loss(parser, cpu, 1);
}

/* "CPU:1 [LOST 434 EVENTS]", or trace-cmd's "CPU:1 [434 EVENTS DROPPED]". The number may be left out. */
static bool parse_lost_events(struct text_parser *parser, const char *text)
{
    uint64_t cpu = CPU_UNKNOWN;
    uint64_t count;
    if (!take_word(&text, "CPU:") || !(take_word(&text, "?") || take_integer(&text, &cpu)) ||
        !take_word(&text, "["))
        return false;
    take_word(&text, "LOST");
    bool is_counted = take_integer(&text, &count);
    if (!take_word(&text, "EVENTS"))
        return false;
    if (is_counted)
        add_loss(parser, cpu, count);
    else
        add_uncounted_loss(parser, cpu);
    return true;
}

/* "# entries-in-buffer/entries-written: 274/1246", or "# latency: 34 us, #274/1246". */
static bool parse_entries(struct text_parser *parser, const char *text)
{
    uint64_t latency;
    uint64_t kept;
    uint64_t written;
    if (!take_word(&text, "#") ||
        !(take_word(&text, "entries-in-buffer/entries-written:") ||
          (take_word(&text, "latency:") && take_integer(&text, &latency) && take_word(&text, "us, #"))) ||
        !take_integer(&text, &kept) || !take_word(&text, "/") || !take_integer(&text, &written))
        return false;
    struct text_losses *losses = &parser->losses;
    losses->promised += min_u64(kept, LOG_MAX_LOSS);
    losses->overwritten = 0;
    if (written > kept) {
        add_loss(parser, CPU_UNKNOWN, written - kept);
        losses->overwritten = parser->log->is_full ? 0 : parser->log->items.count;
    }
    return true;
}

/* After an overrun, "##### CPU 2 buffer started ####" comes before the first record that the CPU kept. */
static bool parse_buffer_start(struct text_parser *parser, const char *text)
{
    uint64_t cpu;
    if (!take_word(&text, "#####") || !take_word(&text, "CPU") || !take_integer(&text, &cpu) ||
        !take_word(&text, "buffer started"))
        return false;
    if (!parser->losses.overwritten) {
        add_uncounted_loss(parser, cpu);
        return true;
    }
    /* The log is whole only from the last such line on, so the header's count moves there. */
    add_loss(parser, cpu, parser->log->items.items[parser->losses.overwritten - 1].value);
    parser->losses.overwritten = parser->log->is_full ? 0 : parser->log->items.count;
    return true;
}

/* Lines can also be lost on their way from the kernel to the console or the journal. */
static bool parse_dropped_messages(struct text_parser *parser, const char *text)
{
    uint64_t count;
    const char *journal = strstr(text, ": Missed ");
    if ((take_word(&text, "**") && take_integer(&text, &count) &&
         take_word(&text, "printk messages dropped")) ||
        (journal && take_word(&journal, ": Missed") && take_integer(&journal, &count) &&
         take_word(&journal, "kernel messages")))
        add_loss(parser, CPU_UNKNOWN, count);
    else if (strstr(text, "/dev/kmsg buffer overrun") || strstr(text, "MAY BE MISSING FUNCTION EVENTS"))
        add_uncounted_loss(parser, CPU_UNKNOWN);
    else
        return false;
    return true;
}

/* funcgraph-overrun prints this after an exit. */
static bool parse_overruns(struct log *log, const char *text)
{
    uint64_t count;
    if (!take_word(&text, "(Overruns:") || !take_integer(&text, &count))
        return false;
    const struct item *last = log_last_item(log);
    if (last && last->kind == ITEM_EXIT)
        log_note_overruns(log, last->thread, count);
    return true;
}

bool parse_loss_line(struct text_parser *parser, const char *line)
{
    return parse_lost_events(parser, line) || parse_entries(parser, line) ||
           parse_buffer_start(parser, line) || parse_overruns(parser->log, line) ||
           parse_dropped_messages(parser, line);
}

void count_missing_lines(const struct text_parser *parser)
{
    /* A graph's line may stand for two records. */
    if (parser->has_graph || parser->records >= parser->losses.promised)
        return;
    parser->log->unplaced_losses += parser->losses.promised - parser->records;
    ARRAY_PUSH(parser->log->remarks,
               string_format("the log has only %" PRIu64 " of the %" PRIu64 " records that its header counts",
                             parser->records, parser->losses.promised));
}
