// Uses each way to allocate. The argument "fail" adds those that valgrind would end the program for, and any
// other, those of the libraries.
#include "program.h"

#include <cerrno>
#include <cstring>
#include <malloc.h>
#include <new>
#include <sstream>
#include <thread>

struct alignas(128) Aligned {
    char bytes[256];
};

template <class T> __attribute__((always_inline)) inline T *kept(T *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

extern "C" {

TRACED void by_malloc()
{
    for (size_t size = 1; size <= 100; size++)
        free(kept(malloc(size)));
    free(kept<void>(nullptr));
    WORK();
}

TRACED void by_calloc()
{
    free(kept(calloc(7, 11)));
    WORK();
}

TRACED void by_realloc()
{
    void *block = kept(realloc(kept<void>(nullptr), 10));
    block = kept(realloc(block, 100000));
    free(kept(reallocarray(block, 3, 5)));
    WORK();
}

TRACED void by_alignment()
{
    void *block = nullptr;
    CHECK(posix_memalign(&block, 64, 300) == 0);
    free(kept(block));
    free(kept(aligned_alloc(64, 640)));
    free(kept(memalign(256, 17)));
    free(kept(valloc(5000)));
    WORK();
}

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): kept() hides each block, and three are to leak
TRACED void by_new()
{
    delete kept(new long);
    delete[] kept(new int[25]);
    delete kept(new (std::nothrow) long);
    delete[] kept(new (std::nothrow) char[33]);
    delete kept(new Aligned);
    delete[] kept(new Aligned[2]);
    delete kept(new (std::nothrow) Aligned);
    WORK();
}

TRACED void by_leaking()
{
    for (int turn = 0; turn < 3; turn++)
        kept(new char[1000]);
    WORK();
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)

// The exception leaves the allocator's wrapper, and later calls from deeper down must still count.
TRACED void fails()
{
    volatile size_t too_much = SIZE_MAX / 4;
    errno = 0;
    CHECK(!kept(malloc(too_much)) && errno == ENOMEM);
    void *block = kept(malloc(5));
    CHECK(!kept(realloc(kept(block), too_much)));
    try {
        delete[] kept(new char[too_much]);
        CHECK(false);
    } catch (const std::bad_alloc &) {
        kept(static_cast<char *>(alloca(too_much % 8192)));
        by_calloc();
    }
    free(block);
}
}

static void use_libraries()
{
    char *line = nullptr;
    size_t size = 0;
    std::string text(1000, 'x');
    FILE *file = fmemopen(text.data(), text.size(), "r");
    CHECK(getline(&line, &size, file) == 1000 && fclose(file) == 0);
    std::ostringstream stream;
    stream << text << line;
}

// Taken at load time, and compared as some libraries do.
static void (*volatile release)(void *) = free;

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): that fails the test, as it should
{
    CHECK(release == free);
    by_malloc();
    by_calloc();
    std::thread(by_realloc).join();
    by_alignment();
    by_new();
    by_leaking();
    if (argc > 1 && strcmp(argv[1], "fail") == 0)
        fails();
    else if (argc > 1)
        use_libraries();
    return 0;
}
