/*
 * A Host chunk that names no architecture was written when ftrail had only one port. That is a fact about old
 * files, which holds on every CPU, so this is the one file outside src/arch that may name a CPU.
 */
#pragma once

#define FIRST_ARCHITECTURE "x86-64"
