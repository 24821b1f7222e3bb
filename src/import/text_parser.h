/* What the parts of the text parser share. Each take_ function moves past what it finds, and blanks before
 * it. */
#pragma once

#include "import/log.h"
#include "trail/bank.h"

struct text_parser {
    struct log *log;
    bool expects_graph; /* the header has said so */
    /* Who runs on each CPU, as the graph's banners tell: its number + 1, or 0. The last is for an unknown
     * CPU. */
    uint32_t running[BANK_MAX_CPUS + 1];
    bool is_named[BANK_MAX_CPUS + 1];
    bool lacks_cpus; /* in the last line of a graph; a task switch names its CPU even so */
    bool lacks_times;
};

/* Each returns false, having added nothing, if the text is not of its kind. */
bool parse_graph_line(struct text_parser *parser, const char *line);
bool parse_record_line(struct text_parser *parser, const char *line);
/* What follows a graph's CPU and task. `item` has those, and the time. */
bool parse_graph_columns(struct text_parser *parser, const char *text, struct item item, bool has_context);
void parse_event_text(struct text_parser *parser, struct span text, struct item item);

const char *past_blanks(const char *text);
bool take_word(const char **text, const char *word);
bool take_integer(const char **text, uint64_t *value);
/* Digits, perhaps with a fraction, times `scale`. */
bool take_decimal(const char **text, uint64_t scale, uint64_t *value, bool *has_fraction);
/* Seconds with a fraction become nanoseconds; a whole number stays as it is. */
bool take_timestamp(const char **text, uint64_t *value, bool *is_seconds);
/* The kernel's column of four to six flags. */
bool take_flags(const char **text, uint16_t *context);
/* "NAME-TID", with or without blanks around it. */
bool split_task(struct span text, struct span *name, uint32_t *tid);
/* A function, and its "[module]". Its offset and its address are passed over. NO_NAME if there is none. */
uint32_t take_function(struct log *log, const char **text);
