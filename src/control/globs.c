#include "control/globs.h"

#include "base/memory.h"
#include "base/text.h"
#include "select/glob.h"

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

/* A template's arguments follow such a symbol after a space: "operator<< <int>". */
static size_t operator_symbol_length(const char *text)
{
    size_t length = strspn(text, "<=>");
    return length + (strncmp(text + length, " <", 2) == 0);
}

static struct span first_glob(const char *text)
{
    struct span glob = {text, 0};
    size_t open = 0;
    for (char c; (c = text[glob.length]) && c != '\n' && c != '\r'; glob.length++) {
        if (c == '\\' && text[glob.length + 1] == ' ')
            glob.length++;
        else if (strchr("<>", c) && ends_in_operator(glob))
            glob.length += operator_symbol_length(text + glob.length) - 1;
        else if (strchr("<({", c))
            open++;
        else if (strchr(">)}", c))
            open -= open > 0;
        else if (strchr(BLANKS, c) && !open && !ends_in_operator(glob))
            break;
    }
    return glob;
}

/* Removes the line that equals `glob`, if there is one. */
static void remove_line(char *list, struct span glob)
{
    const char *rest = list;
    for (struct span line; glob_list_next(&rest, &line);) {
        if (line.length == glob.length && memcmp(line.start, glob.start, glob.length) == 0) {
            memmove(list + (line.start - list), rest, strlen(rest) + 1);
            return;
        }
    }
}

static int add_glob(char *list, struct span glob, struct error *error)
{
    if (glob.start[0] == '!' && !*list)
        return FAIL(error, EINVAL, "'%.*s' has nothing to take away from; put '*' before it, or use -n",
                    (int)min_u64(glob.length, 100), glob.start);
    remove_line(list, glob);
    size_t used = strlen(list);
    if (used + glob.length + 2 > GLOB_LIST_BYTES)
        return FAIL(error, ENOSPC, "the globs of one file may take %zu KB at most; use wider ones",
                    GLOB_LIST_BYTES / KB);
    stpcpy(mempcpy(list + used, glob.start, glob.length), "\n");
    return 0;
}

int globs_add(char list[GLOB_LIST_BYTES], const char *text, struct error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    while (*(text += strspn(text, BLANKS))) {
        struct span glob = first_glob(text);
        text += glob.length;
        /* "name [libfoo]", as reports print it, is "name:mod:libfoo". */
        size_t module = strncmp(text, " [", 2) == 0 ? strcspn(text + 2, BLANKS "]") : 0;
        bool has_module = module && text[2 + module] == ']' && strchr(BLANKS, text[3 + module]);
        AUTO_FREE char *tagged =
            has_module ? string_format("%.*s:mod:%.*s", (int)glob.length, glob.start, (int)module, text + 2)
                       : NULL;
        int result = add_glob(list, tagged ? span_of(tagged) : glob, error);
        if (result < 0)
            return result;
        text += has_module ? module + 3 : 0;
    }
    return 0;
}
