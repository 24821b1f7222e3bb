/* Exports the call tree, as a flame graph in one self-contained SVG, or as the folded stacks that other tools
 * take. */
#include "views/export/export.h"

#include "analysis/call_tree.h"
#include "analysis/profile.h"
#include "views/escape.h"
#include "views/label_sources.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define WIDTH 1200
#define MARGIN 10
#define ROW 17
#define TOP 56
#define BOTTOM 30
#define CHARACTER_WIDTH 7.3
/* A frame with no more than 1/SMALLEST_PART of the whole time is left out: even zoomed in, it would tell
 * little. */
#define SMALLEST_PART 20000
#define NAME_BYTES KB

/* The script puts names into the page only as text nodes, so that no name can inject markup. */
static const char script[] =
    "const frames = [...document.querySelectorAll('g.frame')].map(node => ({node, rect: node.children[1],\n"
    "  text: node.children[2], name: node.dataset.name, start: +node.dataset.start, ns: +node.dataset.ns,\n"
    "  depth: +node.dataset.depth}));\n"
    "const [left, width, all] = [+frames[0].rect.getAttribute('x'), +frames[0].rect.getAttribute('width'), "
    "frames[0]];\n"
    "const search = document.getElementById('search'), say = (id, text) => "
    "document.getElementById(id).textContent = text;\n"
    "function zoom(to) {\n"
    "  for (const frame of frames) {\n"
    "    const from = Math.max(frame.start, to.start), end = Math.min(frame.start + frame.ns, to.start + "
    "to.ns);\n"
    "    const x = left + (from - to.start) / to.ns * width, size = (end - from) / to.ns * width;\n"
    "    const room = Math.floor((size - 6) / 7.3), letters = [...frame.name];\n"
    "    frame.node.style.display = end > from ? '' : 'none';\n"
    "    frame.node.classList.toggle('outer', frame.depth < to.depth);\n"
    "    if (end <= from) continue;\n"
    "    frame.rect.setAttribute('x', x); frame.rect.setAttribute('width', size); "
    "frame.text.setAttribute('x', x + 3);\n"
    "    frame.text.textContent = room < 3 ? '' : letters.length <= room ? frame.name : letters.slice(0, "
    "room - 2).join('') + '..';\n"
    "  }\n"
    "}\n"
    "function find() {\n"
    "  let test = name => name.includes(search.value), found = 0, reach = 0;\n"
    "  try { const pattern = new RegExp(search.value), plain = test; test = name => plain(name) || "
    "pattern.test(name); } catch {}\n"
    "  for (const frame of frames) {\n"
    "    const matches = search.value != '' && frame != all && test(frame.name);\n"
    "    frame.node.classList.toggle('found', matches);\n"
    "    if (matches && frame.start >= reach) { found += frame.ns; reach = frame.start + frame.ns; }\n"
    "  }\n"
    "  say('found', search.value ? `matched ${(100 * found / all.ns).toFixed(2)}%` : '');\n"
    "}\n"
    "for (const frame of frames) {\n"
    "  frame.node.addEventListener('click', () => zoom(frame));\n"
    "  frame.node.addEventListener('mouseover', () => say('details', frame.node.children[0].textContent));\n"
    "}\n"
    "search.addEventListener('input', find);\n"
    "addEventListener('keydown', event => {\n"
    "  if (event.key == 'Escape') { search.value = ''; find(); zoom(all); }\n"
    "  if (event.key == 'f' && (event.ctrlKey || event.metaKey)) { event.preventDefault(); search.focus(); "
    "}\n"
    "});\n";

/* The frames' names, which with --lines include their sources. */
struct frame_names {
    const struct call_tree *tree;
    struct label_index index;
    char **with_sources; /* by function id, made on first use; NULL without --lines */
};

struct painter {
    const struct call_tree *tree;
    struct frame_names *names;
    struct output *output;
    uint64_t whole;
    unsigned rows;
};

static void frame_names_init(struct frame_names *names, const struct call_tree *tree)
{
    struct symbols *symbols = &tree->trace->symbols;
    *names = (struct frame_names){.tree = tree};
    if (!symbols->shows_lines)
        return;
    label_index_init(&names->index, symbols);
    names->with_sources = allocate_zeroed(symbols->id_limit, sizeof *names->with_sources);
}

static void frame_names_deinit(struct frame_names *names)
{
    for (uint32_t id = 0; names->with_sources && id < names->tree->trace->symbols.id_limit; id++)
        free(names->with_sources[id]);
    free(names->with_sources);
    label_index_deinit(&names->index);
}

static struct span name_of(struct frame_names *names, uint32_t index)
{
    struct symbols *symbols = &names->tree->trace->symbols;
    uint32_t function = call_tree_node(names->tree, index)->function;
    const char *name = index ? call_tree_name(names->tree, index) : "all";
    if (!index || !names->with_sources || function >= symbols->id_limit)
        return span_of(name);
    if (!names->with_sources[function]) {
        source_list sources = sources_of_label(symbols, &names->index, name);
        AUTO_FREE char *text = sources_text(&sources);
        names->with_sources[function] =
            sources.count ? string_format("%s (%s)", name, text) : string_copy(name);
        free(sources.items);
    }
    return span_of(names->with_sources[function]);
}

static struct span cut_to(struct span text, size_t bytes)
{
    size_t length = min_u64(text.length, bytes);
    while (length && length < text.length && (text.start[length] & 0xc0) == 0x80)
        length--;
    return (struct span){text.start, length};
}

static bool is_shown(const struct painter *painter, uint32_t index)
{
    return call_tree_node(painter->tree, index)->ns > painter->whole / SMALLEST_PART;
}

static unsigned count_rows(const struct painter *painter, uint32_t index)
{
    unsigned rows = 0;
    for (uint32_t child = call_tree_node(painter->tree, index)->first_child; child;
         child = call_tree_node(painter->tree, child)->next)
        rows = is_shown(painter, child) ? (unsigned)max_u64(rows, count_rows(painter, child)) : rows;
    return rows + 1;
}

static void print_xml(struct output *output, const char *before, struct span text)
{
    output->end = put_xml_text(stpcpy(output_line(output), before), cut_to(text, NAME_BYTES));
}

static void paint(const struct painter *painter, uint32_t index, uint64_t start, unsigned depth)
{
    const struct call_node *node = call_tree_node(painter->tree, index);
    struct output *output = painter->output;
    struct span name = name_of(painter->names, index);
    double scale = (WIDTH - 2 * MARGIN) / (double)painter->whole;
    double x = MARGIN + (double)start * scale;
    double width = (double)node->ns * scale;
    unsigned y = TOP + (painter->rows - 1 - depth) * ROW;
    uint64_t hash = hash_bytes(HASH_SEED, name.start, name.length) >> 16;
    char time[TIME_TEXT_BYTES];
    struct mark mark = call_tree_mark(painter->tree, index, FIGURE_TOTAL);

    output_format(output, "<g class=\"frame%s\"", node->reasons[FIGURE_TOTAL] ? " inexact" : "");
    print_xml(output, " data-name=\"", name);
    output_format(output, "\" data-start=\"%" PRIu64 "\" data-ns=\"%" PRIu64 "\" data-depth=\"%u\">", start,
                  node->ns, depth);
    print_xml(output, "<title>", name);
    output_format(output, ": %s, %.2f%%", time_text(node->ns, time),
                  100 * (double)node->ns / (double)painter->whole);
    if (node->calls)
        output_format(output, ", %" PRIu64 " call%s", node->calls, node->calls == 1 ? "" : "s");
    if (mark.quality)
        output_format(output, " (%s)", mark_text(mark).text);
    output_format(output,
                  "</title><rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" "
                  "fill=\"hsl(%u,85%%,%u%%)\"/><text x=\"%.2f\" y=\"%u\">",
                  x, y, width, ROW - 1, (unsigned)(hash % 50), (unsigned)(60 + hash / 50 % 14), x + 3,
                  y + 12);
    size_t room = width > 6 ? (size_t)((width - 6) / CHARACTER_WIDTH) : 0;
    if (room >= 3)
        print_xml(output, "", cut_to(name, name.length <= room ? room : room - 2));
    output_format(output, "%s</text></g>\n", room >= 3 && name.length > room ? ".." : "");

    for (uint32_t child = node->first_child; child; child = call_tree_node(painter->tree, child)->next) {
        if (is_shown(painter, child))
            paint(painter, child, start, depth + 1);
        start += call_tree_node(painter->tree, child)->ns;
    }
}

static int build_tree(struct call_tree *tree, struct export *export, struct error *error)
{
    *tree = (struct call_tree){0};
    int result = trace_require_timed_calls(export->trace, error);
    if (result < 0)
        return result;
    struct field_choice by __attribute__((cleanup(field_choice_deinit)));
    field_choice_init(&by, &export->trace->symbols, export->by ? export->by : "");
    call_tree_init(tree, export->trace, export->narrowing, (struct tree_shape){.by = export->by ? &by : NULL},
                   export->progress);
    if (export->by && (result = field_choice_check(&by, export->trace, error)) < 0)
        return result;
    if (tree->lacks_spans)
        snprintf(export->warning, sizeof export->warning, TREE_LACKS_SPANS);
    return call_tree_node(tree, 0)->ns
               ? 0
               : FAIL(error, EINVAL, "no call in %s, as it is narrowed, has a duration", export->trace->name);
}

int export_flamegraph(struct export *export, struct error *error)
{
    struct call_tree tree __attribute__((cleanup(call_tree_deinit)));
    int result = build_tree(&tree, export, error);
    if (result < 0)
        return result;
    struct output *output = export->output;
    struct frame_names names __attribute__((cleanup(frame_names_deinit)));
    frame_names_init(&names, &tree);
    struct painter painter = {&tree, &names, output, call_tree_node(&tree, 0)->ns, 0};
    painter.rows = count_rows(&painter, 0);
    unsigned height = TOP + painter.rows * ROW + BOTTOM;
    output_format(
        output,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %u\" width=\"%d\" height=\"%u\" "
        "font-family=\"monospace\" font-size=\"12\">\n"
        "<style>.frame { cursor: pointer } .frame:hover rect { stroke: black; stroke-width: 0.5 } .outer { "
        "opacity: 0.5 }"
        " .inexact rect { stroke: #333; stroke-dasharray: 3 2 } .found rect { fill: #d65ce6 }</style>\n<rect "
        "width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
        WIDTH, height, WIDTH, height);
    print_xml(output, "<text x=\"10\" y=\"22\" font-size=\"15\">",
              cut_to(span_of(export->trace->command), 95));
    output_format(output,
                  "</text>\n<text x=\"10\" y=\"42\" fill=\"#666\">Click to zoom; Esc goes back.</text>\n"
                  "<foreignObject x=\"%d\" y=\"6\" width=\"250\" height=\"26\"><input "
                  "xmlns=\"http://www.w3.org/1999/xhtml\" id=\"search\""
                  " placeholder=\"Search (Ctrl-F)\" style=\"width: 240px\"/></foreignObject>\n"
                  "<text id=\"found\" x=\"%d\" y=\"46\"/><text id=\"details\" x=\"10\" y=\"%u\"/>\n",
                  WIDTH - 260, WIDTH - 260, height - 10);
    if (call_tree_mark(&tree, 0, FIGURE_TOTAL).quality)
        output_format(output, "<text id=\"quality\" x=\"240\" y=\"42\" fill=\"#b00\">Times are %s</text>\n",
                      mark_text(call_tree_mark(&tree, 0, FIGURE_TOTAL)).text);
    paint(&painter, 0, 0, 0);
    output_format(output, "<script><![CDATA[\n%s]]></script>\n</svg>\n", script);
    return 0;
}

static void print_folded_name(struct output *output, struct span name, bool is_first)
{
    char *at = is_first ? output_line(output) : PUT_LITERAL(output_line(output), ";");
    for (size_t i = 0; i < min_u64(name.length, OUTPUT_LINE_MAX / 8); i++)
        at = name.start[i] == ';' ? PUT_LITERAL(at, "\\x3b") : put_bytes(at, name.start + i, 1);
    output->end = at;
}

static void print_path(struct frame_names *names, struct output *output, const uint32_t *path, size_t depth)
{
    for (size_t level = 1; level <= depth; level++)
        print_folded_name(output, name_of(names, path[level]), level == 1);
}

static void fold(struct frame_names *names, struct output *output, uint32_t *path, size_t depth)
{
    const struct call_tree *tree = names->tree;
    const struct call_node *node = call_tree_node(tree, path[depth]);
    uint64_t self = call_tree_self(tree, path[depth]);
    if (self) {
        print_path(names, output, path, depth);
        output_format(output, " %" PRIu64 "\n", self);
    }
    /* The format has no comments, so the quality is given as a frame with no time, which changes no picture.
     */
    unsigned reasons = (node->reasons[FIGURE_TOTAL] | node->reasons[FIGURE_SELF]) & ~tree->reasons;
    struct mark mark = depth ? mark_estimated(reasons) : call_tree_mark(tree, 0, FIGURE_TOTAL);
    if (mark.quality) {
        print_path(names, output, path, depth);
        output_format(output, "%s[%s] 0\n", depth ? ";" : "", mark_text(mark).text);
    }
    for (path[depth + 1] = node->first_child; path[depth + 1] && !output->failure;
         path[depth + 1] = call_tree_node(tree, path[depth + 1])->next)
        fold(names, output, path, depth + 1);
}

int export_folded(struct export *export, struct error *error)
{
    struct call_tree tree __attribute__((cleanup(call_tree_deinit)));
    uint32_t path[CALL_TREE_MAX_DEPTH + 3] = {0};
    int result = build_tree(&tree, export, error);
    if (result < 0)
        return result;
    struct frame_names names __attribute__((cleanup(frame_names_deinit)));
    frame_names_init(&names, &tree);
    fold(&names, export->output, path, 0);
    return 0;
}
