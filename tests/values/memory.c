// Passes pointers into every kind of memory. main() lists the cases. Usage: program CASE [CALLS]
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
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

static __attribute__((noinline)) void visit_locals(long calls)
{
    struct node nodes[2];
    char text[] = "text";
    visit_often(nodes, nodes + 1, text, calls);
}

/* The callee's frame starts just below the end of a page. */
static void visit_stack(long calls)
{
    volatile char *gap = alloca((uintptr_t)__builtin_frame_address(0) % PAGE + 64);
    *gap = 0;
    visit_locals(calls);
}

/* Each link is in a page of its own, `offset` bytes from the start. */
static void visit_pages(char *pages, size_t offset)
{
    visit_often((struct node *)(pages + offset), (struct node *)(pages + PAGE + offset),
                memcpy(pages + 2 * PAGE + offset, "text", 5), 1);
}

/* The calls take `count` chains in turn, and each chain's links move on by `stride` bytes every time. */
static void visit_chains(long calls, long count, size_t stride)
{
    char *pages = map_pages(3 * (size_t)count);
    for (long i = 0; i < calls; i++)
        visit_pages(pages + 3 * PAGE * (size_t)(i % count), (size_t)(i / count) * stride);
}

/* The links of each chain lie close together, in a new page. */
static void visit_neighbours(long calls)
{
    for (long i = 0; i < calls; i++) {
        char *page = map_pages(1);
        visit_often((struct node *)(page + 512), (struct node *)(page + 400), memcpy(page + 800, "text", 5),
                    1);
    }
}

/* No search of the code can tell which system call this makes. */
static long call_unseen(long number, void *page, long setting)
{
    volatile long negated = -number;
    number = -negated;
    __asm__ volatile("syscall" : "+a"(number) : "D"(page), "S"(PAGE), "d"(setting) : "rcx", "r11", "memory");
    return number;
}

static void protect(void *page, int protection)
{
#if defined(BY_INSTRUCTION)
    long result = SYS_mprotect;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(page), "S"(PAGE), "d"((long)protection)
                     : "rcx", "r11", "memory");
#elif defined(UNSEEN)
    call_unseen(SYS_mprotect, page, protection);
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
    call_unseen(SYS_munmap, variable_pages + 2 * PAGE, 0);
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

static void visit_rewritten(void)
{
    for (int letter = 'a'; letter <= 'c'; letter++) {
        visit(NULL, constant_pages, "end");
        protect((void *)constant_pages, PROT_READ | PROT_WRITE);
        *(volatile char *)constant_pages = (char)letter;
    }
}

static void *flicker(void *list)
{
    for (char **pages = list;;)
        for (int i = 0; i < 8; i++)
            call_unseen(SYS_mprotect, pages[i % 4], i < 4 ? PROT_NONE : PROT_READ);
    return NULL;
}

/* Another thread keeps protecting the pages. */
static void visit_flickering(long calls)
{
    _Alignas(PAGE) char local_page[PAGE];
    char *pages[] = {(char *)constant_pages, variable_pages, local_page, memalign(PAGE, PAGE)};
    for (int i = 1; i < 4; i++)
        memcpy(pages[i], constant_pages, PAGE);
    pthread_create(&(pthread_t){0}, NULL, flicker, pages);
    for (long i = 0; i < calls; i++)
        visit(NULL, pages[i % 4], "end");
    _exit(0);
}

/* The filter answers one system call with `action`. */
static void visit_confined(unsigned number, unsigned action)
{
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1), BPF_STMT(BPF_RET, action),
                                  BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    char *pages = map_pages(2);
    mprotect(pages + PAGE, PAGE, PROT_NONE);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
#ifdef FILTER_BY_INSTRUCTION
    long result = SYS_seccomp;
    __asm__ volatile("syscall" : "+a"(result) : "D"(1L), "S"(0L), "d"(&filter) : "rcx", "r11", "memory");
#else
    long result = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
#endif
    int lowest = dup(1);
    close(lowest);
    visit((struct node *)(pages + PAGE), memcpy(pages, "text", 5), "end");
    exit(result != 0 || dup(1) != lowest);
}

int main(int count, char **words)
{
    const char *place = words[1];
    long calls = count > 2 ? strtol(words[2], NULL, 10) : 1;
    if (strcmp(place, "threads") == 0)
        pthread_create(&(pthread_t){0}, NULL, idle, NULL);
    if (strcmp(place, "stack") == 0)
        visit_stack(calls);
    else if (strcmp(place, "static") == 0)
        visit_often(static_nodes, static_nodes + 1, "text", calls);
    else if (strcmp(place, "tls") == 0)
        visit_often(own_nodes, own_nodes + 1, "text", calls);
    else if (strcmp(place, "threads") == 0)
        visit_often(allocate_node(), allocate_node(), strdup("text"), calls);
    else if (strcmp(place, "together") == 0)
        visit_neighbours(calls);
    else if (strcmp(place, "moving") == 0)
        visit_chains(calls, 1, 96);
    else if (strcmp(place, "scattered") == 0)
        visit_chains(calls, calls, 0);
    else if (strcmp(place, "in_turn") == 0)
        visit_chains(calls, 2, 0);
    else if (strcmp(place, "guards") == 0)
        visit_guards();
    else if (strcmp(place, "early") == 0)
        visit_early_guard();
    else if (strcmp(place, "rewritten") == 0)
        visit_rewritten();
    else if (strcmp(place, "flickering") == 0)
        visit_flickering(calls);
    else if (strcmp(place, "refused") == 0)
        visit_confined(SYS_process_vm_readv, SECCOMP_RET_ERRNO | EPERM);
    else if (strcmp(place, "fatal") == 0)
        visit_confined(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS);
    else if (strcmp(place, "allowed") == 0)
        visit_confined(SYS_reboot, SECCOMP_RET_KILL_PROCESS);
    else
        visit_gone();
    puts("done");
}
