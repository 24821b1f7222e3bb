#include "views/label_sources.h"

#include "base/text.h"
#include "views/locations.h"

static int compare_sources(const void *a, const void *b)
{
    const struct source *first = a;
    const struct source *second = b;
    int order = strncmp(first->path.start, second->path.start, SOURCE_PATH_MAX_BYTES);
    return order ? order : (first->line > second->line) - (first->line < second->line);
}

source_list sources_of_label(struct symbols *symbols, struct label_index *index, const char *label)
{
    source_list sources = {0};
    for (uint32_t id = label_index_first(index, label); id; id = index->next[id]) {
        struct source source = source_of_function(symbols, id);
        if (source.path.length)
            ARRAY_PUSH(sources, source);
    }
    if (!sources.count)
        return sources;
    qsort(sources.items, sources.count, sizeof *sources.items, compare_sources);
    size_t kept = 1;
    for (size_t i = 1; i < sources.count; i++)
        if (compare_sources(&sources.items[kept - 1], &sources.items[i]) != 0)
            sources.items[kept++] = sources.items[i];
    sources.count = kept;
    return sources;
}

char *sources_text(const source_list *sources)
{
    char text[LOCATION_MAX_BYTES];
    char *at = sources->count ? put_source(text, sources->items[0]) : text;
    if (sources->count == 2)
        at = put_source(PUT_LITERAL(at, ", "), sources->items[1]);
    else if (sources->count > 2)
        at = PUT_LITERAL(put_number(PUT_LITERAL(at, " and "), sources->count - 1, 0), " more");
    *at = '\0';
    return string_copy(text);
}

char *source_path_text(struct source source)
{
    char *text = allocate_zeroed(source.path.length + 1, strlen("\\x00"));
    text_put_escaped(text, source.path);
    return text;
}
