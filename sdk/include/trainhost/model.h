/* A model describes its layers. The task adds the loss, and the host derives the backward pass. */
#ifndef TRAINHOST_MODEL_H
#define TRAINHOST_MODEL_H

#include "graph.h"
#include "host.h"
#include "options.h"

typedef struct th_model_context th_model_context;
struct th_model_context {
    uint32_t size;
    uint32_t reserved;
    const th_options *options;
    int64_t classes;    /* the number of outputs; 0 where neither the settings nor the data say */
    int64_t vocabulary; /* where the input is ids of words, how many there are; else 0 */
#if TH_TARGET_SDK >= 2
    uint32_t training; /* 0 to evaluate, predict or export */
    /* The data's inputs, and then the target where the model computes its own loss. */
    uint32_t input_count;

    /* Input 0 is the one that `describe` gets. One that the data lacks refuses the run, and so does
     * one that neither the model nor the task reads. */
    th_value (*input)(const th_model_context *context, uint32_t index);

    /* Adds an output, under a name of letters, digits and '_'. The value that `describe` returns is
     * the first output, and is named "logits" unless it is given a name here. */
    void (*output)(const th_model_context *context, const char *name, th_value value);

    const void *model; /* what `load` made, or NULL */

    /* Gives a declared variable its first values, in place of its initializer: floats, or a
     * counter's int64. They must last as long as the model. */
    void (*first_values)(const th_model_context *context, const char *name, const void *values);

    /* Stores the declared variable `existing` under a further name, as PyTorch does a tied weight.
     */
    void (*tie)(const th_model_context *context, const char *name, const char *existing);
#endif
};

#if TH_TARGET_SDK >= 2
/* The file that a model's option `file` names. */
typedef struct th_model_file {
    uint32_t size;
    uint32_t training; /* 0 where the model will only evaluate, predict or be exported */
    const th_host *host;
    const th_options *options;
    const void *data;
    uint64_t bytes;
} th_model_file;

typedef struct th_model_info {
    uint32_t size;
    uint32_t reserved;
    int64_t classes; /* for a run in which neither the settings nor the data say; or 0 */
} th_model_info;
#endif

typedef struct th_model {
    uint32_t size;
    uint32_t reserved;

    /* Main thread. Returns the output for `input` [N, ...], in the shape that the task takes.
     * Scores are [N, classes] where a sample's target is a class. Where it is T ids, they are
     * [N, T, classes], or else [N, T], and the ids then count as the classes' weights.
     * Called once for each batch size, to train and to evaluate; it must declare the same
     * variables each time. */
    th_value (*describe)(th_scope root, th_value input, const th_model_context *context);

#if TH_TARGET_SDK >= 2
    /* Optional, main thread. For a model that is read from a file, and so has the text option
     * `file`. The host fetches that from any store, makes its checksum part of the run's identity,
     * keeps a copy with the run, and puts its URL in front of a message. */
    th_status (*load)(const th_model_file *file, void **model, th_model_info *info,
                      th_error *error);
    void (*unload)(void *model);
#endif
} th_model;

#endif
