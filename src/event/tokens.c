#include "event/tokens.h"

#include <string.h>

static const char *end_of_quoted(const char *at)
{
    char quote = *at++;
    while (*at && *at != quote)
        at += at[0] == '\\' && at[1] ? 2 : 1;
    return at + (*at != '\0');
}

/*
 * A number ends where it does for the preprocessor, so it includes an exponent's sign and C++'s digit
 * separators.
 */
static const char *end_of_number(const char *at)
{
    while (is_word_character(*at) || *at == '.' || (*at == '\'' && is_word_character(at[1])) ||
           ((*at == '+' || *at == '-') && strchr("eEpP", at[-1])))
        at++;
    return at;
}

static bool is_scope(const char *at)
{
    return at[0] == ':' && at[1] == ':' && is_word_character(at[2]);
}

static size_t punctuator_length(const char *at)
{
    static const char pairs[][3] = {"->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (at[0] == pairs[i][0] && at[1] == pairs[i][1])
            return 2;
    return 1;
}

struct token token_next(const char **text)
{
    while (is_blank(**text))
        ++*text;
    const char *start = *text;
    const char *end = start;
    enum token_type type = TOKEN_END;
    if (*start == '"' || *start == '\'') {
        type = *start == '"' ? TOKEN_STRING : TOKEN_CHARACTER;
        end = end_of_quoted(start);
    } else if (is_digit(*start) || (*start == '.' && is_digit(start[1]))) {
        type = TOKEN_NUMBER;
        end = end_of_number(start);
    } else if (is_word_character(*start) || is_scope(start)) {
        type = TOKEN_WORD;
        while (is_word_character(*end) || is_scope(end))
            end += *end == ':' ? 2 : 1;
    } else if (*start) {
        type = TOKEN_PUNCTUATOR;
        end += punctuator_length(start);
    }
    *text = end;
    return (struct token){type, span_between(start, end)};
}
