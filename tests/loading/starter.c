/*
 * Starts a program in one of libc's ways, or with syscall(), and ends with its status. It is built
 * for each libc, so it also shows that the calls which the runtime wraps still work there.
 *
 * With -DPAST_LIBC, it makes that system call by an instruction of its own.
 *
 * Usage: starter [root=DIRECTORY] [space=KB] HOW PATH [ARGUMENT]..., or no argument to only print and end
 * with 3.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int status_of(int wait_status)
{
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

static int wait_for(pid_t pid)
{
    int status;
    return waitpid(pid, &status, 0) == pid ? status_of(status) : 100;
}

static int through_shell(const char *how, char **words)
{
    char command[1024] = "";
    for (size_t used = 0; *words; words++)
        used += (size_t)snprintf(command + used, sizeof command - used, "%s ", *words);
    if (strcmp(how, "system") == 0)
        return status_of(system(command)); // NOLINT(cert-env33-c)
    FILE *output = popen(command, "r");    // NOLINT(cert-env33-c)
    for (int c; output && (c = getc(output)) != EOF;)
        putchar(c);
    return output ? status_of(pclose(output)) : 100;
}

static void exec_directly(char **words)
{
#ifdef PAST_LIBC
    long result = SYS_execve;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(words[0]), "S"(words), "d"(environ)
                     : "rcx", "r11", "memory");
#else
    syscall(SYS_execve, words[0], words, environ);
#endif
}

static int start(const char *how, char **words)
{
    pid_t pid;
    if (strcmp(how, "system") == 0 || strcmp(how, "popen") == 0)
        return through_shell(how, words);
    if (strcmp(how, "spawn") == 0)
        return posix_spawn(&pid, words[0], NULL, NULL, words, environ) ? 100 : wait_for(pid);
    if (strcmp(how, "spawnp") == 0)
        return posix_spawnp(&pid, strrchr(words[0], '/') + 1, NULL, NULL, words, environ) ? 100
                                                                                          : wait_for(pid);
    if (strcmp(how, "vfork") == 0) {
        pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        if (pid == 0) {
            execv(words[0], words);
            _exit(100);
        }
        return wait_for(pid);
    }
    if (strcmp(how, "execve") == 0)
        execve(words[0], words, environ);
    else if (strcmp(how, "execvp") == 0)
        execvp(strrchr(words[0], '/') + 1, words);
    else if (strcmp(how, "fexecve") == 0)
        fexecve(open(words[0], O_RDONLY), words, environ);
    else if (strcmp(how, "raw") == 0)
        exec_directly(words);
    return 100;
}

__attribute__((noinline)) static int greet(void)
{
    static jmp_buf back;
    if (!setjmp(back))
        longjmp(back, 1);
    struct rlimit space;
    char name[16] = "";
    if (getrlimit(RLIMIT_AS, &space) < 0 || pthread_setname_np(pthread_self(), "greeter") ||
        pthread_getname_np(pthread_self(), name, sizeof name) == EINVAL)
        return 100;
    printf("%s, with %lld and %lld\n", name, (long long)space.rlim_cur, (long long)space.rlim_max);
    return 3;
}

int main(int argc, char **argv)
{
    if (argc == 1)
        return greet();
    for (argv++; strchr(*argv, '='); argv++) {
        const char *value = strchr(*argv, '=') + 1;
        rlim_t bytes = (rlim_t)strtoul(value, NULL, 10) * 1024;
        if (**argv == 'r' ? chroot(value) < 0 || chdir("/") < 0
                          : setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) < 0)
            return 101;
    }
    return start(argv[0], argv + 1);
}
