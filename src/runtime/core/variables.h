/* For the headers that declare the runtime's variables. core/variables.c defines them all. */
#pragma once

#include "base/base.h"

/* The compiler addresses a hidden variable directly, as it does a static one. */
#define RUNTIME_VARIABLE extern __attribute__((visibility("hidden")))

/* Starts a new cache line, so that frequent stores do not slow down the threads that read a neighbour. */
#define OWN_CACHE_LINE _Alignas(64)
