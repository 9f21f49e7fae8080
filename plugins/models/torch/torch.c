/* Any PyTorch module, from the file that torch.export wrote of it.
 *
 *     zip, package, tensors  the file
 *     survey                 what it needs, before the data is known
 *     signature, interpret   its program as our graph, through operators/
 *     call, arguments        what an operator works with
 *     aliases, symbols       writes in place, and sizes
 */
#include "lstm_records.h"
#include "signature.h"
#include "survey.h"

#include <stdlib.h>

typedef struct module {
    package file;
    bool is_in_evaluation_mode;
} module;

static const th_option *const options[] = {
    TH_OPTION("file", TH_OPTION_TEXT, "the .pt2 file from torch.export, on any store",
              .flags = TH_OPTION_REQUIRED),
    NULL,
};

static void unload(void *model)
{
    package_close(&((module *)model)->file);
    free(model);
}

static th_status load(const th_model_file *given, void **model, th_model_info *info,
                      th_error *error)
{
    module *made = calloc(1, sizeof *made);
    if (!made)
        return th_fail(error, TH_NO_MEMORY, "no memory to read it");
    th_status status = package_open(&made->file, given->data, given->bytes, error);
    if (status == TH_OK)
        status = survey(&made->file, &made->is_in_evaluation_mode, error);
    for (int i = 0; i < made->file.program_count && status == TH_OK; i++)
        status = lstm_records_mend(made->file.programs[i].graph, error);
    if (status != TH_OK) {
        unload(made);
        return status;
    }
    if (made->is_in_evaluation_mode && given->training)
        given->host->say(TH_LEVEL_WARNING, "the model was exported in evaluation mode, so its "
                                           "dropout and batch statistics are turned on to train. "
                                           "It may have lost attention's dropout, stochastic depth "
                                           "and whatever else is under `if self.training`; "
                                           "to keep those, export it after model.train()");
    info->classes = signature_classes(&made->file.programs[0]);
    *model = made;
    return TH_OK;
}

static th_value describe(th_scope root, th_value input, const th_model_context *context)
{
    (void)input;
    const module *loaded = context->model;
    const exported_program *program =
        &loaded->file.programs[context->training ? 0 : loaded->file.program_count - 1];
    interpreter shared = {.graph = root.graph, .turns_training_on = loaded->is_in_evaluation_mode};
    block top = block_open(&shared, program->graph);
    signature_bind_inputs(&top, &loaded->file, program, root, context);
    block_run(&top);
    const th_value result = signature_give_outputs(&top, program, context);
    block_close(&top);
    while (shared.tensors) {
        tensor *next = shared.tensors->next;
        free(shared.tensors);
        shared.tensors = next;
    }
    return result;
}

static const th_model table = {
    .size = sizeof table, .describe = describe, .load = load, .unload = unload};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "torch", .options = options, .table = &table,
                    .summary = "your own PyTorch module, from its exported file"))
