#include "package.h"

#include "tensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define SCHEMA_MAJOR 8
#define MOST_JSON_VALUES 8000000 /* a graph has about 100 for each node */

static th_status read_json(const zip_member *from, json_t **json, th_error *error)
{
    uint64_t values = 0;
    for (const char *at = from->data; (at = strpbrk(at, ",[{")); at++)
        values++;
    if (values > MOST_JSON_VALUES)
        return th_fail(error, TH_DAMAGED, "its %s has more than %d values", from->name,
                       MOST_JSON_VALUES);
    json_error_t fault;
    *json = json_loadb(from->data, from->bytes, 0, &fault);
    return *json ? TH_OK
                 : th_fail(error, TH_DAMAGED, "its %s is no JSON: %s", from->name, fault.text);
}

static th_status read_tensor_list(package *file, const char *program, const char *folder,
                                  tensor_list *all, th_error *error)
{
    const zip_member *config =
        zip_find(&file->zip, "data/%s/%s_%s_config.json", folder, program, folder);
    if (!config)
        return th_fail(
            error, TH_UNSUPPORTED,
            "its %s are pickled, as PyTorch wrote them before 2.9; export it with a later one",
            folder);
    TH_TRY(read_json(config, &all->config, error));
    return tensors_read(all, &file->zip, folder, error);
}

static th_status read_program(package *file, const char *name, th_error *error)
{
    exported_program *program = &file->programs[file->program_count++];
    TH_TRY(read_json(zip_find(&file->zip, "models/%s.json", name), &program->json, error));
    const int64_t major = integer_of(member(program->json, "schema_version"), "major");
    if (major != SCHEMA_MAJOR)
        return th_fail(error, TH_UNSUPPORTED,
                       "it has version %" PRId64
                       " of the export schema, from PyTorch %.40s, and this trainhost reads "
                       "version %d, as PyTorch 2.9 and 2.10 write it",
                       major, text_of(program->json, "torch_version"), SCHEMA_MAJOR);
    const json_t *module = member(program->json, "graph_module");
    program->graph = member(module, "graph");
    program->input_specs = member(member(module, "signature"), "input_specs");
    program->output_specs = member(member(module, "signature"), "output_specs");
    if (program == file->programs)
        TH_TRY(read_tensor_list(file, name, "weights", &file->weights, error));
    return read_tensor_list(file, name, "constants", &program->constants, error);
}

static th_status refuse_kind(const zip_file *zip, th_error *error)
{
    if (zip_find(zip, "serialized_exported_program.json"))
        return th_fail(error, TH_UNSUPPORTED,
                       "its weights are pickled, as PyTorch wrote them before 2.9; export it with "
                       "a later one");
    return th_fail(error, TH_INVALID,
                   "it holds %s, not an exported program. With a batch x of two samples, write one "
                   "with: " ONE_PROGRAM_ADVICE,
                   zip_find(zip, "constants.pkl") ? "TorchScript"
                   : zip_find(zip, "data.pkl")    ? "what torch.save writes"
                                                  : "other files");
}

th_status package_open(package *file, const void *data, uint64_t bytes, th_error *error)
{
    *file = (package){0};
    TH_TRY(zip_open(&file->zip, data, bytes, error));
    const zip_member *order = zip_find(&file->zip, "byteorder");
    if (order && strncmp(order->data, "little", strlen("little")) != 0)
        return th_fail(error, TH_UNSUPPORTED, "it was written on a big-endian machine");
    if (zip_find(&file->zip, "models/train.json") && zip_find(&file->zip, "models/eval.json")) {
        TH_TRY(read_program(file, "train", error));
        return read_program(file, "eval", error);
    }
    if (zip_find(&file->zip, "models/model.json"))
        return read_program(file, "model", error);
    for (size_t i = 0; i < file->zip.count; i++)
        if (strncmp(file->zip.members[i].name, "models/", strlen("models/")) == 0)
            return th_fail(error, TH_INVALID,
                           "it has %.100s, but its programs must be named \"model\", or \"train\" "
                           "and \"eval\"",
                           file->zip.members[i].name);
    return refuse_kind(&file->zip, error);
}

void package_close(package *file)
{
    for (int i = 0; i < file->program_count; i++) {
        tensors_free(&file->programs[i].constants);
        json_decref(file->programs[i].json);
    }
    tensors_free(&file->weights);
    zip_close(&file->zip);
}
