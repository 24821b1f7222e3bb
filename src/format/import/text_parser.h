/* What the parts of the text parser share. Each take_ function skips blanks, and moves past what it finds. */
#pragma once

#include "format/import/log.h"
#include "ring/trace_buffer.h"

/* The longest task name that is accepted, allowing for escapes and for a prefix that is not known. */
#define TASK_MAX_BYTES 160

struct text_losses {
    size_t overwritten; /* the item for what the last header says was overwritten, plus 1; or 0 */
    uint64_t promised;  /* records, by the headers */
};

struct text_parser {
    struct log *log;
    bool expects_graph; /* the header has said so */
    /*
     * The thread that runs on each CPU, as the graph's task switches tell: its number + 1, or 0. The last
     * element is for an unknown CPU.
     */
    uint32_t running[BUFFER_MAX_CPUS + 1];
    bool is_named[BUFFER_MAX_CPUS + 1];
    bool lacks_cpus; /* the last graph line had no CPU; a task switch names one even so */
    bool lacks_times;
    bool has_graph;
    bool has_graph_columns;
    bool has_too_many_repeats;
    uint64_t records; /* lines that stand for one record each */
    struct text_losses losses;
};

/* Each returns false, having added nothing, if the text is not of its kind. */
bool parse_graph_line(struct text_parser *parser, const char *line);
bool parse_record_line(struct text_parser *parser, const char *line);
bool parse_loss_line(struct text_parser *parser, const char *line);
/* Parses a stack's next caller, or the caller of a function whose line a mailer has wrapped. */
bool parse_caller_line(struct log *log, const char *line);
/* Parses what follows a graph line's CPU and task. `item` has those already, and the time. */
bool parse_graph_columns(struct text_parser *parser, const char *text, struct item item, bool has_context);
void parse_event_text(struct text_parser *parser, struct span text, struct item item);

/* Records that the header counts, but that have been cut out of the text, are lost too. */
void count_missing_lines(const struct text_parser *parser);

/* Skips what dmesg, the journal or a mailer has put before the line. */
const char *past_prefixes(const char *line);
/*
 * A task name that is longer than the kernel allows must start with some other prefix, such as grep's or an
 * instance's. This skips that prefix.
 */
struct span past_unknown_prefix(struct span name);

const char *past_blanks(const char *text);
bool take_word(const char **text, const char *word);
bool take_integer(const char **text, uint64_t *value);
/* Digits, perhaps with a fraction, times `scale`. */
bool take_decimal(const char **text, uint64_t scale, uint64_t *value, bool *has_fraction);
/* Seconds with a fraction become nanoseconds; a whole number stays as it is. */
bool take_timestamp(const char **text, uint64_t *value, bool *is_seconds);
/* The kernel's column of three to seven flags. */
bool take_flags(const char **text, uint16_t *context);
/* "NAME-TID", with or without blanks around it. */
bool split_task(struct span text, struct span *name, uint32_t *tid);
/* For the "(" after a function's name: the parenthesis that ends its arguments, or else the end of the text.
 */
const char *end_of_arguments(const char *open);
/* A function, and its "[module]". Its offset and its address are passed over. NO_NAME if there is none. */
uint32_t take_function(struct log *log, const char **text);
/* The same, and `arguments` gets what the option func-args has put in parentheses after the function. */
uint32_t take_call(struct log *log, const char **text, struct span *arguments);
