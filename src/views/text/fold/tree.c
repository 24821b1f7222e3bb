/*
 * A call's callees are kept in order until they repeat. A stretch of them becomes a *loop* once it has at
 * least twice as many calls as different functions:
 *
 *     open  read parse read parse  close        open  loop(read x2, parse x2)  close
 *
 * A loop has one *member* for each function, into which that function's further calls are merged. Merging two
 * calls merges their callees in the same way, so turns need not have the same shape: an inner loop's counts
 * add up, and a rare callee is a member with a small count. A loop also takes in a few other calls if one of
 * its members comes again after them.
 *
 * Whether a call is an outlier is known only when its repeats are over, and it may be the first of them. So a
 * member keeps its slowest calls whole, and fold_settle() decides on them just before they are printed.
 *
 * Each merge of two nodes frees one, so the work is proportional to the number of calls.
 */
#include "views/text/fold/tree.h"

#include <string.h>

#define BLOCK_NODES 1024
#define BUCKET_BITS 16
/* Only an owner with more members than this has them in the buckets. */
#define FEW_MEMBERS 8
/* How many siblings a loop's first two turns may take up. */
#define LOOK_BACK 512
/* A loop takes in as many other calls in a row as it has members, and this many more. */
#define STRANGERS 8

/* A member always keeps the first number of slow calls, in case the later ones are faster. */
#define SLOW_CALLS_LEAST 2
#define SLOW_CALLS_MOST 16
/* A call is an outlier if it is this many times as long as the mean of the others, and this part of the
 * scope. */
#define OUTLIER_FACTOR 4
#define OUTLIER_SCOPE_PARTS 100
/* Or, whatever the scope, if it exceeds that mean and the least length of an outlier by this factor. */
#define FAR_OUTLIER_FACTOR 20
/* If some of the merged calls are nearly as long as the outliers, only this many of those are printed. */
#define EXAMPLE_OUTLIERS 3

void fold_tree_init(struct fold_tree *tree, struct symbols *symbols, uint64_t least_outlier)
{
    *tree = (struct fold_tree){.symbols = symbols,
                               .least_outlier = least_outlier,
                               .buckets = allocate_zeroed(1 << BUCKET_BITS, sizeof(struct fold_node *))};
}

void fold_tree_deinit(struct fold_tree *tree)
{
    for (size_t i = 0; i < tree->blocks.count; i++)
        free(tree->blocks.items[i]);
    free(tree->blocks.items);
    free(tree->buckets);
}

static void release(struct fold_tree *tree, struct fold_node *node)
{
    if (UNLIKELY(node->values))
        free(node->values);
    node->next = tree->free_nodes;
    tree->free_nodes = node;
    tree->nodes_in_use--;
}

struct fold_node *fold_node_create(struct fold_tree *tree)
{
    if (UNLIKELY(!tree->free_nodes)) {
        struct fold_node *block = allocate_zeroed(BLOCK_NODES, sizeof *block);
        ARRAY_PUSH(tree->blocks, block);
        for (size_t i = 1; i < BLOCK_NODES; i++)
            block[i - 1].next = &block[i];
        tree->free_nodes = block;
    }
    struct fold_node *node = tree->free_nodes;
    tree->free_nodes = node->next;
    tree->nodes_in_use++;
    /* GCC would clear it with a string instruction, which is slow to start, but copies it with vectors. */
    *node = tree->blank;
    return node;
}

static bool have_same_key(const struct fold_node *a, const struct fold_node *b)
{
    return memcmp(&a->key, &b->key, sizeof a->key) == 0;
}

static struct fold_node **bucket_of(const struct fold_tree *tree, const struct fold_node *owner,
                                    const struct fold_key *key)
{
    uint64_t mixed = ((uintptr_t)owner << 16) + key->caller + ((uint64_t)key->depth << 40) + key->function;
    return &tree->buckets[mixed * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

static struct fold_node *find_member(const struct fold_tree *tree, const struct fold_node *owner,
                                     const struct fold_node *like)
{
    struct fold_node *member = owner->children;
    if (owner->members <= FEW_MEMBERS) {
        while (member && !have_same_key(member, like))
            member = member->next;
        return member;
    }
    member = *bucket_of(tree, owner, &like->key);
    while (member && (member->owner != owner || !have_same_key(member, like)))
        member = member->next_in_bucket;
    return member;
}

static void adopt(const struct fold_tree *tree, struct fold_node *owner, struct fold_node *member)
{
    struct fold_node **bucket = bucket_of(tree, owner, &member->key);
    member->owner = owner;
    member->next_in_bucket = *bucket;
    *bucket = member;
}

static void insert_member(const struct fold_tree *tree, struct fold_node *owner, struct fold_node *member)
{
    struct fold_node **link = owner->cursor ? &owner->cursor->next : &owner->children;
    member->next = *link;
    *link = member;
    if (++owner->members > FEW_MEMBERS + 1)
        adopt(tree, owner, member);
    else if (owner->members > FEW_MEMBERS)
        for (member = owner->children; member; member = member->next)
            adopt(tree, owner, member);
}

static void disown(const struct fold_tree *tree, struct fold_node *node)
{
    if (!node->owner)
        return;
    struct fold_node **link = bucket_of(tree, node->owner, &node->key);
    while (*link != node)
        link = &(*link)->next_in_bucket;
    *link = node->next_in_bucket;
    node->owner = NULL;
}

void fold_destroy_list(struct fold_tree *tree, struct fold_node *list)
{
    for (struct fold_node *next; list; list = next) {
        next = list->next;
        fold_destroy_list(tree, list->children);
        fold_destroy_list(tree, list->slow);
        disown(tree, list);
        release(tree, list);
    }
}

static void merge(struct fold_tree *tree, struct fold_node *member, struct fold_node *node);
static void add_members(struct fold_tree *tree, struct fold_node *owner, struct fold_node *list);

/* Makes `node` a member of `owner`, or merges it into the one with its key. A loop gives up its members. */
static void add_member(struct fold_tree *tree, struct fold_node *owner, struct fold_node *node)
{
    if (node->key.kind == FOLD_LOOP) {
        add_members(tree, owner, node->children);
        release(tree, node);
        return;
    }
    disown(tree, node);
    struct fold_node *member = find_member(tree, owner, node);
    if (member)
        merge(tree, member, node);
    else
        insert_member(tree, owner, member = node);
    member->recurs = false;
    owner->cursor = member;
}

static void add_members(struct fold_tree *tree, struct fold_node *owner, struct fold_node *list)
{
    for (struct fold_node *next; list; list = next) {
        next = list->next;
        add_member(tree, owner, list);
    }
}

static void merge_values(const struct fold_tree *tree, struct fold_node *member, struct fold_node *node)
{
    if (!member->count) {
        member->values = node->values;
        node->values = NULL;
    } else if (member->values) {
        call_values_merge(tree->symbols, member->values,
                          node->values ? node->values : &(struct call_values){0});
    }
}

/* Adds the figures and the callees of `node` to the member's own. */
static void dissolve(struct fold_tree *tree, struct fold_node *member, struct fold_node *node)
{
    if (node->count) {
        bool is_first = !member->count;
        if (is_first || node->start < member->start) {
            member->start = node->start;
            member->cpu = node->cpu;
        }
        if (is_first || node->end >= member->end) {
            member->end = node->end;
            member->end_cpu = node->end_cpu;
        }
        member->has_result =
            node->has_result && (is_first || (member->has_result && member->result == node->result));
        member->result = node->result;
        if (UNLIKELY(member->values || node->values))
            merge_values(tree, member, node);
        member->has_untimed |= node->has_untimed;
        member->longest = max_u64(member->longest, node->longest);
        member->total += node->total;
        member->count += node->count;
    }
    member->cursor = NULL;
    add_members(tree, member, node->children);
    release(tree, node);
}

static void dissolve_shortest(struct fold_tree *tree, struct fold_node *member)
{
    struct fold_node *call = member->slow;
    member->slow = call->next;
    member->slow_count--;
    dissolve(tree, member, call);
}

/* Whether the shortest of the slow calls is `factor` times as long as the mean of the merged ones. */
static bool shortest_exceeds(const struct fold_node *member, uint64_t factor)
{
    return member->count && member->slow->total / factor >= member->total / member->count;
}

static void keep_slow(struct fold_tree *tree, struct fold_node *member, struct fold_node *call)
{
    struct fold_node **link = &member->slow;
    while (*link && (*link)->total < call->total)
        link = &(*link)->next;
    call->next = *link;
    *link = call;
    member->slow_count++;
    /* The mean may yet fall, so this asks for less than an outlier needs. */
    while (member->slow_count > SLOW_CALLS_LEAST &&
           (member->slow_count > SLOW_CALLS_MOST || !shortest_exceeds(member, OUTLIER_FACTOR / 2)))
        dissolve_shortest(tree, member);
}

static bool may_be_outlier(const struct fold_tree *tree, const struct fold_node *node)
{
    return !node->is_merged && node->longest >= tree->least_outlier;
}

static void add_calls(struct fold_tree *tree, struct fold_node *member, struct fold_node *node)
{
    if (UNLIKELY(may_be_outlier(tree, node))) {
        keep_slow(tree, member, node);
        return;
    }
    struct fold_node *slow = node->slow;
    dissolve(tree, member, node);
    for (struct fold_node *next; slow; slow = next) {
        next = slow->next;
        keep_slow(tree, member, slow);
    }
}

static void merge(struct fold_tree *tree, struct fold_node *member, struct fold_node *node)
{
    if (!member->is_merged) {
        /* The member's own call moves to a node of its own, and is added like any other. */
        struct fold_node *first = fold_node_create(tree);
        *first = *member;
        first->owner = NULL;
        member->children = NULL;
        member->values = NULL;
        member->count = member->total = member->longest = 0;
        member->is_merged = true;
        add_calls(tree, member, first);
    }
    member->runs += node->runs;
    add_calls(tree, member, node);
}

void fold_settle(struct fold_tree *tree, struct fold_node *node, uint64_t scope)
{
    while (node->slow) {
        bool stands_out =
            node->slow->total >= scope / OUTLIER_SCOPE_PARTS && shortest_exceeds(node, OUTLIER_FACTOR);
        bool is_far_out = node->slow->total / FAR_OUTLIER_FACTOR >= tree->least_outlier &&
                          shortest_exceeds(node, FAR_OUTLIER_FACTOR);
        bool is_one_of_many = node->slow_count > node->count ||
                              (node->slow_count > EXAMPLE_OUTLIERS && node->slow->total / 2 < node->longest);
        if ((stands_out || is_far_out) && !is_one_of_many)
            break;
        dissolve_shortest(tree, node);
    }
}

/* Marks the latest sibling or member that `call` repeats. Returns whether there is one. */
static bool mark_recurrence(const struct fold_tree *tree, struct fold_node *const *nodes, size_t count,
                            const struct fold_node *call)
{
    while (count--) {
        struct fold_node *node = nodes[count];
        struct fold_node *same = node->key.kind == FOLD_LOOP ? find_member(tree, node, call) : node;
        if (same && have_same_key(same, call)) {
            same->recurs = true;
            node->recurring++;
            return true;
        }
    }
    return false;
}

/* Where the longest stretch at the end of `nodes` starts that makes a loop; `count` if none does. */
static size_t find_loop(struct fold_node *const *nodes, size_t count)
{
    size_t start = count;
    uint64_t lines = 0;
    uint64_t different = 0;
    for (size_t i = count; i-- > 0;) {
        const struct fold_node *node = nodes[i];
        bool is_loop = node->key.kind == FOLD_LOOP;
        uint64_t members = is_loop ? node->members : 1;
        uint64_t recurring = is_loop ? node->recurring : node->recurs;
        /* A loop's turns count only if it starts the stretch. Otherwise it would pull in what came before it.
         */
        uint64_t calls = lines + (members > 1 ? min_u64(node->runs, 3 * members + STRANGERS) : 1);
        lines += members;
        different += members - recurring;
        if (recurring &&
            (calls >= 2 * different || (start == i + 1 && start < count && recurring == members)))
            start = i;
    }
    return start;
}

static struct fold_node *make_loop(struct fold_tree *tree, struct fold_node *const *nodes, size_t count)
{
    bool goes_on = nodes[0]->key.kind == FOLD_LOOP;
    struct fold_node *loop = goes_on ? nodes[0] : fold_node_create(tree);
    loop->key.kind = FOLD_LOOP;
    loop->recurring = 0;
    for (size_t i = goes_on; i < count; i++) {
        loop->runs += nodes[i]->runs;
        add_member(tree, loop, nodes[i]);
    }
    return loop;
}

void fold_append(struct fold_tree *tree, struct fold_siblings *siblings, size_t first, struct fold_node *call)
{
    size_t count = siblings->nodes.count;
    struct fold_node *last = count > first ? siblings->nodes.items[count - 1] : NULL;
    struct fold_node *member = last && last->key.kind == FOLD_LOOP ? find_member(tree, last, call) : NULL;
    if (member) {
        call->runs = member != last->cursor;
        last->runs += call->runs;
        last->cursor = member;
        merge(tree, member, call);
        return;
    }
    call->runs = !last || !have_same_key(last, call);
    ARRAY_PUSH(siblings->nodes, call);
    size_t from = max_u64(first, excess_over(count, LOOK_BACK));
    struct fold_node **nodes = siblings->nodes.items;
    if (!mark_recurrence(tree, nodes + from, count - from, call))
        return;
    size_t start = from + find_loop(nodes + from, count + 1 - from);
    if (start < count) {
        nodes[start] = make_loop(tree, nodes + start, count + 1 - start);
        siblings->nodes.count = start + 1;
    }
}

struct fold_node *fold_list_of(const struct fold_siblings *siblings, size_t first, size_t end)
{
    struct fold_node *list = NULL;
    while (end > first) {
        struct fold_node *node = siblings->nodes.items[--end];
        node->next = list;
        list = node;
    }
    return list;
}
