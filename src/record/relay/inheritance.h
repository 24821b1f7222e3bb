/*
 * What this process was given that is meant for the program which it runs as a child. Had it become the
 * program by an exec, the program would have all of it, and nobody else would.
 */
#pragma once

/* Before the fork: takes from this process what an exec keeps but a fork does not, such as a pending alarm.
 */
void inheritance_take(void);
/* In the child, before the exec; or in this process, if there is to be no child. */
void inheritance_give(void);

/*
 * After the fork: closes every inherited descriptor but standard error, so that the program's peers see it
 * close its end. Standard input and output become /dev/null.
 */
void inheritance_close_descriptors(void);
