/*
 * Every register survives both hooks: on the fast paths, at a first call, at a new sub-buffer and in a new
 * thread, with the stack misaligned or not. So do errno, vectors, x87 values and stack arguments.
 */
#include "program.h"

#include <errno.h>
#include <immintrin.h>
#include <pthread.h>
#include <string.h>

#define TURNS 10000
#define REGISTERS 15

/* Two prepared functions that touch nothing; the second tail-calls the first. */
__asm__(".text\n"
        ".type untouching, @function\n"
        "untouching: .byte 0x90, 0x90, 0x90, 0x90, 0x90\n ret\n"
        ".size untouching, . - untouching\n"
        ".type forwarding, @function\n"
        "forwarding: .byte 0x90, 0x90, 0x90, 0x90, 0x90\n jmp untouching\n"
        ".size forwarding, . - forwarding\n"
        /* round_trip(values): loads all registers from it, calls, and stores them back. */
        "round_trip:\n"
        ".irp r, rbx, rbp, r12, r13, r14, r15, rdi\n push %\\r\n .endr\n"
        ".set at, 0\n .irp r, rax, rbx, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15, rdi\n"
        " mov at(%rdi), %\\r\n .set at, at + 8\n .endr\n"
        " call untouching\n push %rax\n call forwarding\n add $8, %rsp\n"
        " xchg %rdi, (%rsp)\n"
        ".set at, 0\n .irp r, rax, rbx, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n"
        " mov %\\r, at(%rdi)\n .set at, at + 8\n .endr\n"
        " popq at(%rdi)\n"
        ".irp r, r15, r14, r13, r12, rbp, rbx\n pop %\\r\n .endr\n ret\n");
void round_trip(long values[REGISTERS]);

TRACED long double x87(long double a, long double b)
{
    return a * b;
}

TRACED double mixed(double a, double b, double c, double d, double e, double f, double g, double h,
                    double on_stack)
{
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * on_stack;
}

__attribute__((target("avx"))) TRACED __m256d vector(__m256d a, __m256d b)
{
    return _mm256_add_pd(a, b);
}

__attribute__((target("avx"))) UNTRACED static void check_vector(double x)
{
    double sums[4];
    _mm256_storeu_pd(sums, vector(_mm256_set_pd(x, 2, 3, 4), _mm256_set_pd(5, 6, 7, x)));
    CHECK(sums[0] == 4 + x && sums[1] == 10 && sums[2] == 8 && sums[3] == x + 5);
}

UNTRACED static void *check_all(void *vector_first)
{
    for (long turn = 0; turn < TURNS; turn++) {
        errno = (int)turn;
        if (__builtin_cpu_supports("avx") && (turn || vector_first))
            check_vector((double)turn);
        long before[REGISTERS];
        long after[REGISTERS];
        for (int i = 0; i < REGISTERS; i++)
            before[i] = after[i] = 0x0101010101010101 * (i + 1) + turn;
        round_trip(after);
        CHECK(memcmp(before, after, sizeof before) == 0);
        CHECK(x87(turn, 0.5L) == turn * 0.5L);
        CHECK(mixed(1, 1, 1, 1, 1, 1, 1, 1, (double)turn) == 36 + 9 * turn);
        CHECK(errno == turn);
    }
    return NULL;
}

int main(void)
{
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, check_all, i ? &thread : NULL);
        pthread_join(thread, NULL);
    }
    EXPECT_CALLS(untouching, 4 * TURNS);
    EXPECT_CALLS(x87, 2 * TURNS);
    return 0;
}
