/* Recognises the files whose code must not be relocated at all. */
#include "elf/functions.h"

#include <errno.h>

/* The symbols that give a file away. */
enum sign {
    SIGN_LIBC,
    SIGN_LOADER,
    SIGN_LIBC_START,
    SIGN_V8,
    SIGN_JAVA,
    SIGN_OCAML,
    SIGN_MONO,
    SIGN_COUNT,
};

static const char *const sign_symbols[SIGN_COUNT] = {
    [SIGN_LIBC] = "gnu_get_libc_version",    [SIGN_LOADER] = "_rtld_global",
    [SIGN_LIBC_START] = "__libc_start_main", [SIGN_V8] = "_ZN2v87Isolate5EnterEv",
    [SIGN_JAVA] = "gHotSpotVMStructs",       [SIGN_OCAML] = "caml_start_program",
    [SIGN_MONO] = "mono_aot_file_info",
};

/*
 * These language runtimes copy their own code, or handle a fault or a signal according to the address at
 * which it happened. So none of their code may be relocated.
 */
static const char *language_runtime_refusal(uint32_t signs)
{
#define KNOWS_ITS_CODE ", whose runtime must find all of its code in place"
    static const char *const refusals[SIGN_COUNT] = {
        [SIGN_V8] = "it holds V8" KNOWS_ITS_CODE,
        [SIGN_JAVA] = "it holds a Java machine" KNOWS_ITS_CODE,
        [SIGN_OCAML] = "it is an OCaml program" KNOWS_ITS_CODE,
        [SIGN_MONO] = "it is compiled for Mono" KNOWS_ITS_CODE,
    };
    for (size_t sign = 0; sign < SIGN_COUNT; sign++)
        if (signs >> sign & 1 && refusals[sign])
            return refusals[sign];
    return NULL;
}

const char *functions_refusal(const struct elf_file *file)
{
    if (elf_section_named(file, ".go.buildinfo") || elf_section_named(file, ".note.go.buildid"))
        return "it is a Go program, whose runtime moves stacks and must know every return address; use 'go "
               "tool trace'";
    uint32_t signs = elf_defines(file, sign_symbols, SIGN_COUNT);
    if (signs & (1 << SIGN_LIBC | 1 << SIGN_LOADER))
        return elf_segment(file, PT_DYNAMIC) && elf_section_of_type(file, SHT_GNU_verdef)
                   ? "the hooks themselves need glibc; --libcalls shows the program's calls into it"
                   : STATIC_REFUSAL;
    if (!elf_segment(file, PT_INTERP) && (file->header->e_type == ET_EXEC || (signs & 1 << SIGN_LIBC_START)))
        return STATIC_REFUSAL;
    if (language_runtime_refusal(signs))
        return language_runtime_refusal(signs);
    /*
     * A C program always has some unwind rules, for its start-up code and its PLT, whatever its flags were.
     */
    struct cursor rules = elf_section_bytes(file, elf_section_named(file, ".eh_frame"));
    return elf_segment(file, PT_GNU_EH_FRAME) || cursor_u32(&rules)
               ? NULL
               : "it has no unwind tables, so it may come from a runtime that reads its own code; build it "
                 "with -fasynchronous-unwind-tables, or with " PATCH_SITE_FLAG;
}

const char *functions_decoder_failure(int failure)
{
#define DECODER_FAILURE(cause, cure)                                                                         \
    "it has no patch sites, and " DECODER_LIBRARY " " cause "; " cure ", or build with " PATCH_SITE_FLAG
    switch (failure) {
    case -ENOENT:
        return DECODER_FAILURE("is not installed", "install that");
    case -ELIBBAD:
        return DECODER_FAILURE("is damaged, or needs more of libc than ftrail gives it",
                               "install another build of that");
    case -ELIBACC:
        return DECODER_FAILURE("cannot be opened or mapped",
                               "check its permissions and the limit on open files");
    default:
        return NULL;
    }
}
