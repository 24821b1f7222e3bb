#!/usr/bin/env bash
# Checks that nothing in src/ depends on a CPU, except through the contract in src/arch/arch.h.
set -euo pipefail
cd "$(dirname "$0")/.."

status=0

# forbid ADVICE PATTERN [PATHSPEC...]: the pattern must not occur outside the ports, even in a comment.
forbid() {
    if git grep --untracked -nP "$2" -- src meson.build ':(exclude,glob)src/arch/*/**' "${@:3}"; then
        printf 'That depends on the CPU: %s.\n\n' "$1"
        status=1
    fi
}

forbid "use a constant of arch/arch.h" \
    '(?i)x86|amd64|i[36]86|\bEM_386|aarch64|arm64|zydis|(?<![a-z])tsc(?![a-z])(?<!PR_SET_TSC)(?!_SIGSEGV)|AUDIT_ARCH_[A-Z]|GLIBC_2\.|patchable-function-entry=[1-9]' \
    ':!src/format/first_architecture.h'
forbid "include a header of the contract" '#\s*include\s*["<](arch/\w+/|port/|asm/|cpuid\.h|\w*intrin\.h|sys/user\.h)' ':!src/arch'
forbid "name registers by their DWARF_ numbers, or by REGISTER_NAMES" \
    '\b[re]([abcd]x|[sd]i|[sb]p)\b|\brip\b|\b[xyz]mm\d*\b|%([abcd]x|[sd]i|[sbi]p|r\d+)\b|\bREG_[RE]([A-D]X|[SBI]P|\d)|user_regs_struct|uc_mcontext|PTRACE_[GS]ET(FP)?REGS\b'
# The asm statements of arch/injection.h only invoke the port's macro. A symbol's version is the same for any CPU.
forbid "add a function to arch/cpu.h" \
    '\b(__asm__|__asm|asm)\b(?!\("")(?!\("\.symver)(?!/)|__builtin_ia32|\b_mm_|rdtsc|endbr|[( ]target\("|(?<![\w-])-m(asm|arch|no-|general|sse|avx|branch)' \
    ':!src/arch/injection.h'
forbid "not every port has that system call" \
    '\b(SYS|__NR)_(access|open|creat|stat|lstat|poll|select|pipe|dup2|fork|vfork|epoll_wait|epoll_create|readlink|unlink|rename|mkdir|rmdir|chmod|chown|getdents|alarm|pause|time|arch_prctl)\b'
# A buffer may have 4096 bytes, but nothing may be aligned or rounded to a literal page, or named as one.
page='(4096|0x1000|4 \* KB|1U?L? << 12|65536|64 \* KB)\b'
forbid "use page_bytes(), or one of the bounds in arch/arch.h" \
    "\bPAGE_(BYTES|SIZE|SHIFT|MASK)\b|(%|& ?~|_Alignas|aligned|round_up\(.*,) ?\(*$page|& ?~\(*(4095|0xfff)U?L?\b|define (?!KERNEL_|SMALLEST_|LARGEST_)\w*PAGE\w* \(?$page"
forbid "use JUMP_BYTES" '(?i)\b(five|5)[- ](byte|nop)|define \w*(JUMP|SITE|PATCH|EDIT)\w* 5\b|(site|patch|jump|original|before|after)\w*(\[5\]| [-+] 5\b)'
forbid "reach a return address through arch/call.h" 'return_slot|(a|the|its|their) return slot'

if git ls-files --cached --others --exclude-standard 'src/*.[sS]' ':(exclude,glob)src/arch/*/**' | grep .; then
    echo "Assembly belongs in a port's folder."
    status=1
fi
exit "$status"
