#include "survey.h"

#include "interpret.h"
#include "operators/operators.h"

typedef struct findings {
    json_t *missing;          /* an operator's name to the first module that has it */
    char random[360];         /* the first operator that draws numbers of its own, and its module */
    int training, evaluating; /* nodes in that mode */
    bool is_too_deep;
} findings;

static void note_mode(findings *found, const call *op)
{
    const json_t *mode = argument(op->node, argument(op->node, "train") ? "train" : "training");
    if (strstr(op->name, "batch_norm") && !argument(op->node, "running_mean"))
        return; /* it is the same in both modes */
    found->training += json_is_true(member(mode, "as_bool")) ||
                       json_number_value(member(argument(op->node, "dropout_p"), "as_float")) > 0;
    found->evaluating += json_is_false(member(mode, "as_bool")) || strstr(op->name, "no_training");
}

static void survey_graph(findings *found, const json_t *graph, int depth)
{
    found->is_too_deep |= depth > MOST_BLOCK_DEPTH;
    EACH(node, found->is_too_deep ? NULL : member(graph, "nodes"))
    {
        call op = {.node = node};
        char path[256];
        call_name(&op);
        node_module(node, path, sizeof path);
        const operator_row *row = operator_find(op.name);
        if (node_inner_graph(node))
            survey_graph(found, node_inner_graph(node), depth + 1);
        else if (!row && !node_is_passed_over(&op) && !member(found->missing, op.name))
            json_object_set_new_nocheck(found->missing, op.name, json_string_nocheck(path));
        if (row && (row->flags & IS_RANDOM) && !*found->random)
            snprintf(found->random, sizeof found->random, "%s in %s", op.name, path);
        note_mode(found, &op);
    }
}

static th_status judge(const package *file, const findings *found, th_error *error)
{
    if (found[0].is_too_deep || found[1].is_too_deep)
        return th_fail(error, TH_DAMAGED, "its graphs lie more than %d deep", MOST_BLOCK_DEPTH);
    const char *name, *separator = "";
    const json_t *path;
    th_error_set(error, "it uses operators that trainhost lacks: ");
    json_object_foreach (found->missing, name, path) {
        th_error_set(error, "%s%s%s (in %s)", error->message, separator, name,
                     json_string_value(path));
        separator = ", ";
    }
    if (*separator)
        return TH_UNSUPPORTED;
    if (*found[1].random)
        return th_fail(error, TH_UNSUPPORTED, "it draws random numbers in evaluation too: %s",
                       found[1].random);
    if (*found[0].random && file->program_count == 1)
        return th_fail(error, TH_INVALID,
                       "it draws random numbers (%s), as stochastic depth does, and does not say "
                       "what evaluation does instead. "
                       "With a batch x of two samples, write both modes with: " TWO_PROGRAMS_ADVICE,
                       found[0].random);
    return TH_OK;
}

th_status survey(const package *file, bool *is_in_evaluation_mode, th_error *error)
{
    json_t *missing = json_object();
    findings found[2] = {0};
    found[0].missing = found[1].missing = missing;
    for (size_t i = 0; i < TH_COUNT(found); i++)
        survey_graph(&found[i], file->programs[i].graph, 0);
    *is_in_evaluation_mode = found[0].evaluating && !found[0].training && !*found[0].random;
    const th_status status = judge(file, found, error);
    json_decref(missing);
    return status;
}
