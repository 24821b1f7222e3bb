// Passes pointers into every kind of memory. Usage: program PLACE [CALLS], or program guards|gone|early.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE ((size_t)4096)

struct node {
    long id;
    struct node *next;
    const char *name;
};

volatile long sink;
static struct node static_nodes[2];
static __thread struct node own_nodes[2];
static _Alignas(PAGE) char variable_pages[3 * PAGE];
static _Alignas(PAGE) const char constant_pages[2 * PAGE] = "constant";

__attribute__((noinline)) void visit(struct node *node, const char *text, const char *other)
{
    sink = (long)node + (long)text + (long)other;
}

static void visit_often(struct node *first, struct node *second, const char *text, long calls)
{
    *first = (struct node){1, second, text};
    *second = (struct node){2, NULL, "second"};
    for (long i = 0; i < calls; i++)
        visit(first, text, "literal");
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

/* It lies far from any other. */
static struct node *allocate_node(void)
{
    struct node *nodes = malloc(PAGE);
    return &nodes[PAGE / 2 / sizeof *nodes];
}

static char *map_pages(size_t count)
{
    return mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* Each call has new nodes, so nothing can be guessed. */
static void visit_scattered(long calls)
{
    for (long i = 0; i < calls; i++) {
        char *pages = map_pages(3);
        visit_often((struct node *)pages, (struct node *)(pages + PAGE), memcpy(pages + 2 * PAGE, "text", 5),
                    1);
    }
}

static void protect(void *page, int protection)
{
#if defined(BY_INSTRUCTION)
    long result = SYS_mprotect;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(page), "S"(PAGE), "d"((long)protection)
                     : "rcx", "r11", "memory");
#elif defined(BY_NUMBER)
    syscall(SYS_mprotect, page, PAGE, protection);
#elif defined(BY_LOOKUP)
    ((__typeof__(mprotect) *)dlsym(RTLD_DEFAULT, "mprotect"))(page, PAGE, protection);
#else
    mprotect(page, PAGE, protection);
#endif
}

/* One text ends just before the second page, and the other runs into it. */
static void visit_guarded(char *pages)
{
    memcpy(pages + PAGE - 8, (const char[]){'e', 'n', 'd', 0, 'r', 'u', 'n', 's'}, 8);
    protect(pages + PAGE, PROT_NONE);
    visit((struct node *)(pages + PAGE), pages + PAGE - 4, pages + PAGE - 8);
    protect(pages + PAGE, PROT_READ | PROT_WRITE);
}

static void visit_guards(void)
{
    _Alignas(PAGE) char local_pages[2 * PAGE];
    visit_guarded(variable_pages);
    visit_guarded(local_pages);
    visit_guarded(memalign(PAGE, 2 * PAGE));
    visit_guarded(map_pages(2));
}

/* Memory that was readable is given back in several ways. */
static void visit_gone(void)
{
    munmap(variable_pages + 2 * PAGE, PAGE);
    visit((struct node *)(variable_pages + 2 * PAGE), variable_pages + 2 * PAGE, "end");
    char *top = sbrk(4 * PAGE);
    sbrk(-4 * (long)PAGE);
    visit((struct node *)(top + 2 * PAGE), top + 2 * PAGE, "end");
    void *library = dlopen("libm.so.6", RTLD_NOW);
    char *inside = dlsym(library, "signgam");
    dlclose(library);
    visit((struct node *)inside, inside, "end");
    protect((void *)constant_pages, PROT_NONE);
    visit((struct node *)constant_pages, constant_pages, "end");
    visit((struct node *)-8, (const char *)0x800000000000, "end");
}

/* The guard is there before any probe is. */
static void visit_early_guard(void)
{
    protect(variable_pages, PROT_NONE);
    puts("ready");
    fflush(stdout);
    while (access("finish", F_OK) != 0) {
        visit((struct node *)variable_pages, variable_pages, "end");
        usleep(1000);
    }
}

int main(int count, char **words)
{
    const char *place = words[1];
    long calls = count > 2 ? strtol(words[2], NULL, 10) : 1;
    struct node nodes[2];
    char text[] = "text";
    if (strcmp(place, "threads") == 0)
        pthread_create(&(pthread_t){0}, NULL, idle, NULL);
    if (strcmp(place, "stack") == 0)
        visit_often(nodes, nodes + 1, text, calls);
    else if (strcmp(place, "static") == 0)
        visit_often(static_nodes, static_nodes + 1, getenv("TEXT"), calls);
    else if (strcmp(place, "tls") == 0)
        visit_often(own_nodes, own_nodes + 1, "text", calls);
    else if (strcmp(place, "heap") == 0 || strcmp(place, "threads") == 0)
        visit_often(allocate_node(), allocate_node(), strdup(text), calls);
    else if (strcmp(place, "scattered") == 0)
        visit_scattered(calls);
    else if (strcmp(place, "guards") == 0)
        visit_guards();
    else if (strcmp(place, "early") == 0)
        visit_early_guard();
    else
        visit_gone();
    puts("done");
}
