/* How a command can end. */
#ifndef CORE_BASE_STATUS_H
#define CORE_BASE_STATUS_H

#include <trainhost/plugin.h>

/* Results beside those of enum th_status_code. */
enum {
    STATUS_BELOW_TARGET = 100,
    STATUS_STOPPED = 101,
    STATUS_RANK_LOST = 102,
    STATUS_TAKEN = 103,
    STATUS_PASSED_ON = 256, /* plus the exit status of other processes, which have said why */
};

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_BELOW_TARGET = 21,
    EXIT_RESUMABLE = 75,
    EXIT_TAKEN = 76, /* only to a sweep: another start has the run */
};

#endif
