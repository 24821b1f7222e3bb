#include "views/json.h"

#include "views/escape.h"

#include <inttypes.h>

#define LONGEST_TEXT (OUTPUT_LINE_MAX / 8)

static void begin_value(struct json *json, const char *key)
{
    bool has_line = json->depth == 1 || (json->depth == 2 && !key);
    const char *comma = has_line ? "," : ", ";
    output_format(json->output, "%s%s%*s", json->has_member ? comma : "", has_line ? "\n" : "",
                  has_line ? 2 * (int)json->depth : 0, "");
    if (key)
        output_format(json->output, "\"%s\": ", key);
    json->has_member = true;
}

void json_open(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    output_format(json->output, "%c", bracket);
    json->depth++;
    json->has_member = false;
}

void json_close(struct json *json, char bracket)
{
    output_format(json->output, --json->depth ? "%c" : "\n%c\n", bracket);
    json->has_member = true;
}

void json_literal(struct json *json, const char *key, const char *literal)
{
    begin_value(json, key);
    output_format(json->output, "%s", literal);
}

void json_number(struct json *json, const char *key, uint64_t number, bool is_known)
{
    begin_value(json, key);
    output_format(json->output, is_known ? "%" PRIu64 : "null", number);
}

void json_real(struct json *json, const char *key, double number)
{
    begin_value(json, key);
    output_format(json->output, "%.6g", number);
}

void json_span(struct json *json, const char *key, struct span text)
{
    begin_value(json, key);
    char *at = output_line(json->output);
    text.length = min_u64(text.length, LONGEST_TEXT);
    json->output->end = text.length ? put_json_text(at, text) : PUT_LITERAL(at, "null");
}

void json_text(struct json *json, const char *key, const char *text)
{
    json_span(json, key, span_of(text));
}
