/*
 * The tracers, in the order in which they are listed. The row ROW(NAME) stands for the descriptor
 * NAME_tracer. meson.build reads the rows too, and compiles NAME.c; a variant is defined in the file of its
 * base tracer.
 */
ROW(nop)
ROW(function)
ROW(function_graph)
ROW(hwlat)
ROW(hwlat_detector)
ROW(lockhold)
ROW(wakeup)
ROW(wakeup_rt)
