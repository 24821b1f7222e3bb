/*
 * A *lane* is one variant of the fast paths. The usual lane writes to the top instance, with rseq and the
 * CPU's counter, and is the only one that a hook tries without asking. The others serve any instance, and
 * differ in how they read the clock and keep other writers out. Each writer state says which one suits it.
 */
#pragma once

/* A lane is a set of these two. With neither, it differs from the usual one only in its instance. */
#define LANE_POOL 1  /* it locks a pool ring, for lack of rseq */
#define LANE_POSIX 2 /* it reads a POSIX clock through the vDSO */
/* Only the slow path will do. */
#define NO_LANE 4

/* This bit of `tls.fast_generation` is flipped for a thread that takes other lanes than the usual one. */
#define OTHER_LANES 0x40000000
