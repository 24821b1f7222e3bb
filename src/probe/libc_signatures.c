#include "probe/libc_signatures.h"

#include "base/memory.h"
#include "base/text.h"
#include "event/probe/fetch.h"
#include "shm/signature.h"

#include <stdio.h>
#include <string.h>

#define LIST_BYTES 512

/*
 * Each row has the names of some functions, the type of their result, and their parameters as TYPE:NAME.
 * Names with "64" after them are found too. A string is fetched only if the function reads it, and not if it
 * is to fill it. The types are:
 *
 *   i  int        l  long     x  flags, in 32 bits   f  float    v  void
 *   u  unsigned   z  size_t   p  pointer             d  double
 *
 *   s  string                                  b  bytes, as many as the next parameter says
 *   n  string, of "most" characters at most    m  bytes, as many as the product of the next two
 */
static const struct {
    const char *names;
    const char *types;
} known[] = {
    /* Memory */
    {"malloc valloc", "p z:size"},
    {"calloc", "p z:count z:size"},
    {"realloc", "p p:pointer z:size"},
    {"reallocarray", "p p:pointer z:count z:size"},
    {"aligned_alloc memalign", "p z:alignment z:size"},
    {"posix_memalign", "i p:result z:alignment z:size"},
    {"free", "v p:pointer"},
    {"malloc_usable_size", "z p:pointer"},
    {"mmap", "p p:address z:length x:protection x:flags i:fd l:offset"},
    {"munmap mlock munlock", "i p:address z:length"},
    {"mprotect", "i p:address z:length x:protection"},
    {"madvise", "i p:address z:length i:advice"},
    {"memcpy memmove mempcpy __memcpy_chk __memmove_chk __mempcpy_chk", "p p:to p:from z:size"},
    {"memset __memset_chk", "p p:to i:byte z:size"},
    {"memcmp bcmp", "i p:first p:second z:size"},
    {"memchr memrchr", "p p:bytes i:byte z:size"},
    {"memmem", "p p:bytes z:size p:wanted z:wanted_size"},

    /* Strings */
    {"strlen", "z s:string"},
    {"strnlen", "z n:string z:most"},
    {"strcmp strcasecmp strcoll strverscmp", "i s:first s:second"},
    {"strncmp strncasecmp", "i n:first n:second z:most"},
    {"strcpy stpcpy strcat __strcpy_chk __stpcpy_chk __strcat_chk", "p p:to s:from"},
    {"strncpy stpncpy strncat __strncpy_chk __stpncpy_chk __strncat_chk", "p p:to n:from z:most"},
    {"strdup", "p s:string"},
    {"strndup", "p n:string z:most"},
    {"strchr strrchr strchrnul", "s s:string i:character"},
    {"strstr strcasestr strpbrk", "s s:string s:wanted"},
    {"strspn strcspn", "z s:string s:characters"},
    {"strtok strtok_r", "s s:string s:delimiters"},
    {"strerror", "s i:number"},
    {"atoi", "i s:string"},
    {"atol atoll", "l s:string"},
    {"atof", "d s:string"},
    {"strtol strtoll strtoimax __isoc23_strtol __isoc23_strtoll __isoc23_strtoimax",
     "l s:string p:end i:base"},
    {"strtoul strtoull strtoumax __isoc23_strtoul __isoc23_strtoull __isoc23_strtoumax",
     "z s:string p:end i:base"},
    {"strtod", "d s:string p:end"},
    {"strtof", "f s:string p:end"},
    {"toupper tolower", "i i:character"},
    {"fnmatch", "i s:pattern s:string x:flags"},
    {"regcomp", "i p:regex s:pattern x:flags"},
    {"regexec", "i p:regex s:string z:count p:matches x:flags"},
    {"setlocale", "s i:category s:locale"},
    {"gettext", "s s:message"},
    {"dcgettext", "s s:domain s:message i:category"},
    {"qsort qsort_r", "v p:items z:count z:size p:compare"},
    {"bsearch", "p p:key p:items z:count z:size p:compare"},

    /* Streams */
    {"fopen popen", "p s:path s:mode"},
    {"fdopen", "p i:fd s:mode"},
    {"fclose pclose fflush fflush_unlocked fileno feof ferror getc fgetc getc_unlocked", "i p:stream"},
    {"fread fread_unlocked", "z p:buffer z:size z:count p:stream"},
    {"fwrite fwrite_unlocked", "z m:buffer z:size z:count p:stream"},
    {"fgets fgets_unlocked", "s p:buffer i:size p:stream"},
    {"getline", "l p:line p:size p:stream"},
    {"fputs fputs_unlocked", "i s:string p:stream"},
    {"puts", "i s:string"},
    {"putc fputc putc_unlocked fputc_unlocked ungetc", "i i:character p:stream"},
    {"putchar", "i i:character"},
    {"fseek fseeko", "i p:stream l:offset i:whence"},
    {"ftell ftello", "l p:stream"},
    {"perror", "v s:prefix"},
    {"printf scanf __isoc99_scanf", "i s:format ..."},
    {"__printf_chk", "i i:check s:format ..."},
    {"fprintf fscanf __isoc99_fscanf", "i p:stream s:format ..."},
    {"__fprintf_chk", "i p:stream i:check s:format ..."},
    {"vfprintf", "i p:stream s:format p:arguments"},
    {"__vfprintf_chk", "i p:stream i:check s:format p:arguments"},
    {"sprintf asprintf", "i p:to s:format ..."},
    {"__sprintf_chk", "i p:to i:check z:room s:format ..."},
    {"snprintf", "i p:to z:size s:format ..."},
    {"__snprintf_chk", "i p:to z:size i:check z:room s:format ..."},
    {"vsnprintf", "i p:to z:size s:format p:arguments"},
    {"__vsnprintf_chk", "i p:to z:size i:check z:room s:format p:arguments"},
    {"sscanf __isoc99_sscanf __isoc23_sscanf", "i s:string s:format ..."},

    /* Files */
    {"open", "i s:path x:flags ..."},
    {"__open_2 __open64_2", "i s:path x:flags"},
    {"openat", "i i:directory s:path x:flags ..."},
    {"close dup fsync fdatasync isatty fchdir", "i i:fd"},
    {"dup2", "i i:fd i:new_fd"},
    {"pipe", "i p:fds"},
    {"pipe2", "i p:fds x:flags"},
    {"read __read_chk", "l i:fd p:buffer z:count"},
    {"write", "l i:fd b:buffer z:count"},
    {"pread __pread_chk __pread64_chk", "l i:fd p:buffer z:count l:offset"},
    {"pwrite", "l i:fd b:buffer z:count l:offset"},
    {"readv writev", "l i:fd p:vectors i:count"},
    {"lseek", "l i:fd l:offset i:whence"},
    {"ftruncate", "i i:fd l:length"},
    {"fcntl", "i i:fd i:command ..."},
    {"ioctl", "i i:fd x:request ..."},
    {"flock", "i i:fd i:operation"},
    {"stat lstat statfs statvfs", "i s:path p:status"},
    {"fstat fstatfs", "i i:fd p:status"},
    {"fstatat", "i i:directory s:path p:status x:flags"},
    {"statx", "i i:directory s:path x:flags x:mask p:status"},
    {"access", "i s:path i:mode"},
    {"faccessat", "i i:directory s:path i:mode x:flags"},
    {"mkdir chmod creat", "i s:path x:mode"},
    {"unlink rmdir remove chdir", "i s:path"},
    {"unlinkat", "i i:directory s:path x:flags"},
    {"rename link symlink", "i s:from s:to"},
    {"readlink", "l s:path p:buffer z:size"},
    {"realpath", "s s:path p:buffer"},
    {"getcwd", "s p:buffer z:size"},
    {"opendir", "p s:path"},
    {"readdir", "p p:directory"},
    {"closedir dirfd", "i p:directory"},

    /* Sockets, and waiting */
    {"socket", "i i:domain x:type i:protocol"},
    {"bind connect", "i i:fd p:address u:size"},
    {"listen", "i i:fd i:backlog"},
    {"accept getsockname getpeername", "i i:fd p:address p:size"},
    {"accept4", "i i:fd p:address p:size x:flags"},
    {"shutdown", "i i:fd i:how"},
    {"send", "l i:fd b:buffer z:count x:flags"},
    {"sendto", "l i:fd b:buffer z:count x:flags p:address u:size"},
    {"recv __recv_chk", "l i:fd p:buffer z:count"},
    {"recvfrom", "l i:fd p:buffer z:count x:flags p:address p:size"},
    {"sendmsg recvmsg", "l i:fd p:message x:flags"},
    {"setsockopt", "i i:fd i:level i:option p:value u:size"},
    {"getaddrinfo", "i s:host s:service p:hints p:result"},
    {"poll", "i p:fds z:count i:timeout_ms"},
    {"select", "i i:count p:readers p:writers p:errors p:timeout"},
    {"epoll_ctl", "i i:epoll i:operation i:fd p:event"},
    {"epoll_wait epoll_pwait", "i i:epoll p:events i:most i:timeout_ms"},

    /* Processes, threads and time */
    {"getenv secure_getenv", "s s:name"},
    {"setenv", "i s:name s:value i:overwrites"},
    {"unsetenv", "i s:name"},
    {"system", "i s:command"},
    {"execv execvp", "i s:path p:arguments"},
    {"execve", "i s:path p:arguments p:environment"},
    {"exit _exit", "v i:status"},
    {"fork getpid getppid gettid sched_yield rand getchar", "i"},
    {"getuid geteuid getgid getegid", "u"},
    {"waitpid", "i i:pid p:status x:options"},
    {"kill", "i i:pid i:signal"},
    {"raise", "i i:signal"},
    {"signal", "p i:signal p:handler"},
    {"sigaction", "i i:signal p:action p:old_action"},
    {"sigprocmask pthread_sigmask", "i i:how p:set p:old_set"},
    {"sysconf", "l i:name"},
    {"dlopen", "p s:path x:flags"},
    {"dlsym", "p p:handle s:name"},
    {"pthread_create", "i p:thread p:attributes p:start p:argument"},
    {"pthread_join", "i p:thread p:result"},
    {"pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock pthread_mutex_destroy", "i p:mutex"},
    {"pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_rwlock_unlock", "i p:lock"},
    {"pthread_cond_signal pthread_cond_broadcast", "i p:condition"},
    {"pthread_cond_wait", "i p:condition p:mutex"},
    {"pthread_cond_timedwait", "i p:condition p:mutex p:deadline"},
    {"sem_wait sem_trywait sem_post", "i p:semaphore"},
    {"sleep alarm", "u u:seconds"},
    {"usleep", "i u:microseconds"},
    {"nanosleep", "i p:duration p:left"},
    {"time", "l p:result"},
    {"clock_gettime", "i i:clock p:time"},
    {"gettimeofday", "i p:time p:zone"},
    {"strftime", "z p:to z:size s:format p:time"},
    {"random", "l"},

    /* Mathematics */
    {"sqrt cbrt exp exp2 log log2 log10 sin cos tan asin acos atan sinh cosh tanh floor ceil round trunc",
     "d d:x"},
    {"sqrtf expf logf sinf cosf tanf floorf ceilf roundf", "f f:x"},
    {"pow fmod hypot fmin fmax", "d d:x d:y"},
    {"powf fmodf", "f f:x f:y"},
    {"atan2", "d d:y d:x"},
    {"ldexp", "d d:x i:exponent"},
};

static const char *type_for(char letter)
{
    static const char letters[] = "iulzxpfd";
    static const char *const types[] = {"s32", "u32", "s64", "u64", "x32", "x64", "f32", "f64"};
    return types[strchr(letters, letter) - letters];
}

static bool is_real(char letter)
{
    return letter == 'f' || letter == 'd';
}

static char *result_for(char letter)
{
    if (letter == 'v')
        return NULL;
    if (letter == 's')
        return string_copy("retval=+0($retval):" NULLABLE_STRING_TYPE);
    return string_format("retval=%s:%s", is_real(letter) ? "%" VECTOR_REGISTER_NAME "0" : "$retval",
                         type_for(letter));
}

/* The number of the parameter "most", in a row that has no real before it. */
static unsigned number_of_bound(const char *types)
{
    unsigned number = 0;
    for (const char *at = types; at < strstr(types, ":most"); at++)
        number += *at == ' ';
    return number;
}

static void expand(const char *types, struct owned_signature *signature)
{
    *signature = (struct owned_signature){.result = result_for(*types)};
    char list[LIST_BYTES] = "";
    unsigned words = 0;
    unsigned reals = 0;
    struct span rest = span_of(types + 1);
    for (struct span word; (word = probe_take_word(&rest)).length;) {
        char letter = *word.start;
        char value[64];
        if (span_is(word, "..."))
            break;
        words += !is_real(letter);
        if (is_real(letter))
            snprintf(value, sizeof value, "$farg%u:%s", ++reals, type_for(letter));
        else if (letter == 's')
            snprintf(value, sizeof value, "+0($arg%u):" NULLABLE_STRING_TYPE, words);
        else if (letter == 'n')
            snprintf(value, sizeof value, "+0($arg%u):" NULLABLE_STRING_TYPE "[$arg%u]", words,
                     number_of_bound(types));
        else if (letter == 'm')
            snprintf(value, sizeof value, "+0($arg%u):char[$arg%u*$arg%u]", words, words + 1, words + 2);
        else if (letter == 'b')
            snprintf(value, sizeof value, "+0($arg%u):char[$arg%u]", words, words + 1);
        else
            snprintf(value, sizeof value, "$arg%u:%s", words, type_for(letter));
        AUTO_FREE char *fetch = string_format("%.*s=%s", (int)word.length - 2, word.start + 2, value);
        text_append(list, sizeof list, " ", fetch);
    }
    signature->arguments = string_copy(list);
    signature->flags = strstr(types, "...") ? SIGNATURE_HAS_MORE : 0;
}

static const char *types_of(struct span name)
{
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        struct span rest = span_of(known[i].names);
        for (struct span word; (word = probe_take_word(&rest)).length;)
            if (spans_equal(word, name))
                return known[i].types;
    }
    return NULL;
}

bool libc_signature_of(const struct function_name *name, struct owned_signature *signature)
{
    struct span stem = function_name_stem(name);
    const char *types = types_of(stem);
    if (!types && stem.length > 2 && span_is(span_after(stem, stem.length - 2), "64"))
        types = types_of((struct span){stem.start, stem.length - 2});
    /* Another library may mean something else by the name. But an allocator stands in for libc's. */
    bool is_standard = strcmp(name->library, "libc") == 0 || strcmp(name->library, "libm") == 0 ||
                       strstr(name->library, "alloc");
    if (types && is_standard)
        expand(types, signature);
    return types && is_standard;
}
