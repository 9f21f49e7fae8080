/* A model describes its layers. The task adds the loss, and the host derives the backward pass. */
#ifndef TRAINHOST_MODEL_H
#define TRAINHOST_MODEL_H

#include "graph.h"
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
#endif
};

typedef struct th_model {
    uint32_t size;
    uint32_t reserved;

    /* Main thread. Returns the output for `input` [N, ...], in the shape that the task takes.
     * Scores are [N, classes] where a sample's target is a class. Where it is T ids, they are
     * [N, T, classes], or else [N, T], and the ids then count as the classes' weights.
     * Called once for each batch size, to train and to evaluate; it must declare the same
     * variables each time. */
    th_value (*describe)(th_scope root, th_value input, const th_model_context *context);
} th_model;

#endif
