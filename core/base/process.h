/* Tells whether a process that has described itself is still there. */
#ifndef CORE_BASE_PROCESS_H
#define CORE_BASE_PROCESS_H

#include "base/text.h"

/* The id of this boot of this machine; empty where it is unknown. */
phrase process_boot(void);

/* "BOOT/PID_NAMESPACE/PID/START", which no other process on any machine has. */
phrase process_describe(void);

/* False also where that is unknown, as for another machine or container. `described` may be NULL.
 */
bool process_has_ended(const char *described);

#endif
