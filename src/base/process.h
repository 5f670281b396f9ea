/* The little that must be known for the whole process, because fork acts on the whole process. */
#ifndef CS_BASE_PROCESS_H
#define CS_BASE_PROCESS_H

/* Guards lists and counters, for a few instructions at a time and never across a backend call. Fork takes it
 * too, so a child finds what it guards whole and unlocked. */
void cs_lock(void);
void cs_unlock(void);

/* Differs between a process and its forked child. Read it under the lock. */
unsigned cs_fork_count(void);

#endif
