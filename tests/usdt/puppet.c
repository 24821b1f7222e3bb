/*
 * Obeys one word on each line, and answers with the values of its semaphores. "fire" passes each site, "fork"
 * lets a child take over, and "open" and "close" load and unload ./plugin.so, which is this file built with
 * -DPLUGIN.
 */
#define _SDT_HAS_SEMAPHORES 1
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#define SEMAPHORE(name)                                                                                      \
    static volatile unsigned short name##_semaphore __attribute__((used, section(".probes")))

#ifdef PLUGIN

SEMAPHORE(plugin_work);

/* One instruction with room for a jump, which can be written while threads run, or several, which need a
 * stop. */
#ifdef NEEDS_STOP
#define BESIDE_SITE ".rept 4; xor %%r11d, %%r11d; .endr"
#else
#define BESIDE_SITE "mov $1, %%r11d"
#endif

int plugin_work(int number)
{
    if (number && plugin_work_semaphore) {
        __asm__ volatile(".p2align 4");
        STAP_PROBE1(plugin, work, number);
        __asm__ volatile(BESIDE_SITE ::: "r11", "cc");
    }
    return plugin_work_semaphore;
}

#else

SEMAPHORE(shop_order);
SEMAPHORE(shop_close);

__attribute__((noinline)) void order(int number)
{
    if (shop_order_semaphore)
        STAP_PROBE2(shop, order, number, "tea");
    fflush(stdout);
    if (shop_order_semaphore)
        STAP_PROBE2(shop, order, -number, "cake");
}

__attribute__((noinline)) void close_shop(int number)
{
    STAP_PROBE1(shop, close, number);
    fflush(stdout);
}

int main(void)
{
    void *plugin = NULL;
    int count = 0;
    for (char word[32]; scanf("%31s", word) == 1;) {
        int number = strcmp(word, "fire") ? 0 : ++count;
        if (number) {
            order(number);
            close_shop(number);
        } else if (!strcmp(word, "fork") && fork()) {
            return wait(NULL) < 0;
        } else if (!strcmp(word, "open")) {
            plugin = dlopen("./plugin.so", RTLD_NOW);
        } else if (!strcmp(word, "close") && plugin) {
            dlclose(plugin);
            plugin = NULL;
        }
        printf("order=%d close=%d", shop_order_semaphore, shop_close_semaphore);
        if (plugin)
            printf(" work=%d", ((int (*)(int))dlsym(plugin, "plugin_work"))(number));
        puts("");
        fflush(stdout);
    }
    return 0;
}

#endif
