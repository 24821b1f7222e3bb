/* The DWARF constants with which this port writes unwind rules, in assembly and in C. */
#pragma once

#define DW_CFA_nop 0x00
#define DW_CFA_advance_loc2 0x03
#define DW_CFA_def_cfa 0x0c
#define DW_CFA_def_cfa_offset 0x0e
#define DW_CFA_advance_loc(n) (0x40 + (n))
#define DW_CFA_offset(n) (0x80 + (n))
#define DW_CFA_expression 0x10
#define DW_CFA_def_cfa_offset_sf 0x13
#define DW_CFA_val_expression 0x16
#define DW_OP_deref 0x06
#define DW_OP_const1s 0x09
#define DW_OP_dup 0x12
#define DW_OP_and 0x1a
#define DW_OP_plus 0x22
#define DW_OP_plus_uconst 0x23
#define DW_OP_bra 0x28
#define DW_OP_ne 0x2e
#define DW_OP_breg(n) (0x70 + (n))
#define DW_OP_deref_size 0x94
#define MINUS_8 0x78
#define RSP 7
#define RIP 16
