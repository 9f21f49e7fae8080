/* The combinations of a sweep's KEY=A,B... */
#ifndef CORE_RUNS_GRID_H
#define CORE_RUNS_GRID_H

#include "base/text.h"

typedef struct grid_axis {
    char *key;
    text_list values;
    size_t stride; /* the combinations from one of its values to the next */
} grid_axis;

/* Zeroed, it is empty. */
typedef struct grid {
    LIST(grid_axis) axes; /* by key, so the order on the command line changes no name */
    size_t count;
} grid;

/* The caller frees the grid, also after a failure. */
th_status grid_parse(const text_list *words, grid *all, th_error *error);
void grid_free(grid *all);

/* Adds a combination's KEY=VALUE for each key. */
void grid_assign(const grid *all, size_t index, text_list *into);

/* A folder's name for it, without secrets: "optimizer.lr=0.1,run.seed=2". The caller frees it. */
char *grid_name(const grid *all, size_t index);

#endif
