#include "event/glob_syntax.h"

#include "base/memory.h"
#include "base/text.h"
#include "event/glob.h"

#include <errno.h>
#include <string.h>

static bool ends_in_operator(struct span glob)
{
    static const char keyword[] = "operator";
    size_t size = sizeof keyword - 1;
    if (glob.length < size || memcmp(glob.start + glob.length - size, keyword, size) != 0)
        return false;
    return glob.length == size || strchr(":*!", glob.start[glob.length - size - 1]);
}

/*
 * The length of an operator's symbol. That includes the space before a template's arguments, as in
 * "operator<< <int>".
 */
static size_t operator_symbol_length(const char *text)
{
    size_t length = strspn(text, "<");
    length += strspn(text + length, "=>");
    return length + (strncmp(text + length, " <", 2) == 0);
}

/* Whether `rest` goes on with a word of a type, as in "operator unsigned long" or "f() const::{lambda()#1}".
 */
static bool continues_type(struct span glob, const char *rest)
{
    static const char *const keywords[] = {" const", " volatile", " char",   " short",
                                           " int",   " long",     " double", " __int128"};
    if (!memchr(glob.start, ')', glob.length) &&
        !memmem(glob.start, glob.length, "operator ", strlen("operator ")))
        return false;
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (span_starts_with(span_of(rest), keywords[i]) && !is_word_character(rest[strlen(keywords[i])]))
            return true;
    return strncmp(rest, " []", 3) == 0 || strncmp(rest, " &", 2) == 0;
}

static struct span first_glob(const char *text)
{
    struct span glob = {text, 0};
    size_t open = 0;
    for (char c; (c = text[glob.length]) && c != '\n' && c != '\r'; glob.length++) {
        if ((c == '\\' && text[glob.length + 1] == ' ') || (c == '-' && text[glob.length + 1] == '>' && open))
            glob.length++;
        else if (strchr("<>", c) && ends_in_operator(glob))
            glob.length += operator_symbol_length(text + glob.length) - 1;
        else if (strchr("<({", c))
            open++;
        else if (strchr(">)}", c))
            open -= open > 0;
        else if (strchr(BLANKS, c) && !open && !ends_in_operator(glob) &&
                 !continues_type(glob, text + glob.length))
            break;
    }
    return glob;
}

bool globs_remove(char list[GLOB_LIST_BYTES], struct span glob)
{
    const char *rest = list;
    for (struct span line; glob_list_next(&rest, &line);) {
        if (spans_equal(line, glob)) {
            memmove(list + (line.start - list), rest, strlen(rest) + 1);
            return true;
        }
    }
    return false;
}

int globs_add_one(char list[GLOB_LIST_BYTES], const char *glob, struct error *error)
{
    if (glob[0] == '!' && !*list)
        return FAIL(error, EINVAL, "'%.100s' has nothing to take away from; put '*' before it, or use -n",
                    glob);
    globs_remove(list, span_of(glob));
    size_t used = strlen(list);
    if (used + strlen(glob) + 2 > GLOB_LIST_BYTES)
        return FAIL(error, ENOSPC, "the globs of one file may take %zu KB at most; use wider ones",
                    GLOB_LIST_BYTES / KB);
    stpcpy(stpcpy(list + used, glob), "\n");
    return 0;
}

char *globs_next(const char **text)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(*text, byte_order_mark, strlen(byte_order_mark)) == 0)
        *text += strlen(byte_order_mark);
    if (!*(*text += strspn(*text, BLANKS)))
        return NULL;
    struct span glob = first_glob(*text);
    const char *after = *text + glob.length;
    /* "name [libfoo]", as reports print it, is "name:mod:libfoo". */
    size_t module = strncmp(after, " [", 2) == 0 ? strcspn(after + 2, BLANKS "]") : 0;
    bool has_module = module && after[2 + module] == ']' && strchr(BLANKS, after[3 + module]);
    *text = after + (has_module ? module + 3 : 0);
    return string_format("%.*s%s%.*s", (int)glob.length, glob.start, has_module ? ":mod:" : "",
                         has_module ? (int)module : 0, has_module ? after + 2 : "");
}

int globs_add(char list[GLOB_LIST_BYTES], const char *text, struct error *error)
{
    int result = 0;
    for (char *glob; result == 0 && (glob = globs_next(&text)); free(glob))
        result = globs_add_one(list, glob, error);
    return result;
}
