/* Recognises the files whose code must not be relocated at all. */
#include "elf/functions.h"

#include <errno.h>

/*
 * These language runtimes copy their own code, or handle a fault or a signal according to the address at
 * which it happened. So none of their code may be relocated.
 */
static const char *language_runtime_refusal(const struct elf_file *file)
{
#define KNOWS_ITS_CODE ", whose runtime must find all of its code in place"
    static const char *const refusals[][2] = {
        {"_ZN2v87Isolate5EnterEv", "it holds V8" KNOWS_ITS_CODE},
        {"gHotSpotVMStructs", "it holds a Java machine" KNOWS_ITS_CODE},
        {"caml_start_program", "it is an OCaml program" KNOWS_ITS_CODE},
        {"mono_aot_file_info", "it is compiled for Mono" KNOWS_ITS_CODE},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (elf_find_symbol(file, refusals[i][0]))
            return refusals[i][1];
    return NULL;
}

const char *functions_refusal(const struct elf_file *file)
{
    if (elf_section_named(file, ".go.buildinfo") || elf_section_named(file, ".note.go.buildid"))
        return "it is a Go program, whose runtime moves stacks and must know every return address; use 'go "
               "tool trace'";
    if (elf_find_symbol(file, "gnu_get_libc_version") || elf_find_symbol(file, "_rtld_global"))
        return elf_segment(file, PT_DYNAMIC) && elf_section_of_type(file, SHT_GNU_verdef)
                   ? "the hooks themselves need glibc; --libcalls shows the program's calls into it"
                   : STATIC_REFUSAL;
    if (!elf_segment(file, PT_INTERP) &&
        (file->header->e_type == ET_EXEC || elf_find_symbol(file, "__libc_start_main")))
        return STATIC_REFUSAL;
    if (language_runtime_refusal(file))
        return language_runtime_refusal(file);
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
