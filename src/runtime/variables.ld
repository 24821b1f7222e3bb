/*
 * Moves the runtime's zeroed variables from .bss, which is anonymous memory, into the mapping of its file, for
 * the reason that base/pages.h gives. Those in .bss..pages stay.
 */
SECTIONS {
    .data.zeros : { QUAD(0) *(.bss .bss.[!.]* COMMON) }
} INSERT AFTER .data;
