/* Memory that the ranks of one machine share. It is a file without a name: it needs no folder, and
 * goes with the last process that has it, however that ends. */
#ifndef CORE_RANKS_NEIGHBOURS_H
#define CORE_RANKS_NEIGHBOURS_H

#include <trainhost/plugin.h>

/* A meeting. The ranks of a machine that give the same `purpose` get one file of `bytes` zeros,
 * which take room only once written. `*file` is -1 for a rank that is alone in that, gives NULL, or
 * cannot reach the others' memory, which it then says. Each keeps it open past the next meeting. */
th_status neighbours_share_memory(const char *purpose, uint64_t bytes, int *file, th_error *error);

#endif
