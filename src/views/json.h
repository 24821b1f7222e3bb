/* Writes one JSON object. Its members, and the items of its lists, get a line each. */
#pragma once

#include "base/span.h"
#include "views/output.h"

/* Set `output`, and zero the rest. */
struct json {
    struct output *output;
    unsigned depth;
    bool has_member;
};

/* In each of these, `key` is NULL for an item of a list, and for the object itself. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);

void json_literal(struct json *json, const char *key, const char *literal);
/* A number that is not known, and an empty text, are null. */
void json_number(struct json *json, const char *key, uint64_t number, bool is_known);
void json_real(struct json *json, const char *key, double number);
void json_span(struct json *json, const char *key, struct span text);
void json_text(struct json *json, const char *key, const char *text);
