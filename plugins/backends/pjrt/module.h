/* A program as a StableHLO module, which every replica runs. */
#ifndef PJRT_MODULE_H
#define PJRT_MODULE_H

#include "stored.h"

/* What a replica is told for one run, as one array of floats. */
enum number {
    NUMBER_ACCUMULATES,
    NUMBER_TAKES_PART, /* 0: it runs on another's samples, and changes nothing */
    NUMBER_AVERAGES,   /* the running statistics, */
    NUMBER_SHARE,      /* in which it has this weight */
    NUMBER_SCALARS,    /* th_run's, from here on */
    NUMBER_COUNT = NUMBER_SCALARS + TH_MAX_SCALARS
};

enum port_kind {
    PORT_STORED, /* as a result it takes the place, and the memory, of that argument */
    PORT_INPUT,
    PORT_OUTPUT,
    PORT_NUMBERS,
    PORT_SAMPLE_KEYS
};

/* An argument or a result. */
typedef struct port {
    enum port_kind kind;
    int64_t at; /* among th_run's inputs or outputs */
    stored_tensor *tensor;
    hlo value;
} port;

typedef struct module {
    port *arguments, *results;
    size_t argument_count, result_count;
    int64_t scalar_count;
} module;

/* Adds the program's tensors to `all`. The caller frees the text, and in any case the module. */
th_status module_write(const th_program *program, stored *all, bool in_bf16, module *made,
                       char **text, th_error *error);
void module_free(module *made);

#endif
