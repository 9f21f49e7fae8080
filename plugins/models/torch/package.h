/* A .pt2 file in memory: its programs as JSON, and its tensors as fp32. Nothing is unpickled. */
#ifndef TORCH_PACKAGE_H
#define TORCH_PACKAGE_H

#include "zip.h"

#include <jansson.h>

/* PyTorch's numbers for its types. */
enum dtype {
    DTYPE_UINT8 = 1,
    DTYPE_INT8 = 2,
    DTYPE_INT16 = 3,
    DTYPE_INT32 = 4,
    DTYPE_INT64 = 5,
    DTYPE_HALF = 6,
    DTYPE_FLOAT = 7,
    DTYPE_DOUBLE = 8,
    DTYPE_BOOL = 12,
    DTYPE_BFLOAT16 = 13,
};

static inline bool dtype_is_integer(int64_t dtype)
{
    return dtype <= DTYPE_INT64 || dtype == DTYPE_BOOL;
}

typedef struct stored_tensor {
    const char *name;
    th_shape shape; /* a dimension may be 0 */
    int64_t dtype;
    bool is_trained;
    const struct stored_tensor *tied_to; /* an earlier name of the same tensor, or NULL */
    const zip_member *member;
    const json_t *meta;
    const float *values;
    float *converted; /* the values, where the member does not hold them as they are */
    int64_t count;    /* the value of a counter */
} stored_tensor;

typedef struct tensor_list {
    json_t *config;
    json_t *numbers; /* name to index */
    stored_tensor *items;
    size_t count;
} tensor_list;

typedef struct exported_program {
    json_t *json;
    const json_t *graph, *input_specs, *output_specs;
    tensor_list constants;
} exported_program;

/* Zeroed, it is empty. */
typedef struct package {
    zip_file zip;
    tensor_list weights;          /* the module's state_dict */
    exported_program programs[2]; /* to train, and to evaluate if the file has both */
    int program_count;
} package;

/* The caller closes it, also after a failure. */
th_status package_open(package *file, const void *data, uint64_t bytes, th_error *error);
void package_close(package *file);

/* NULL where there is none. */
const stored_tensor *tensor_find(const tensor_list *all, const char *name);

/* A batch norm's count of its batches. */
bool tensor_is_counter(const stored_tensor *tensor);

/* Reading JSON that may lack anything. */

static inline const json_t *member(const json_t *object, const char *key)
{
    return key ? json_object_get(object, key) : NULL;
}

/* "" where there is none. */
static inline const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(member(object, key));
    return text ? text : "";
}

static inline int64_t integer_of(const json_t *object, const char *key)
{
    return json_integer_value(member(object, key));
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define EACH(item, array)                                                                          \
    for (size_t item##_index = 0; item##_index < json_array_size(array); item##_index++)           \
        for (const json_t *item = json_array_get(array, item##_index); item; item = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The lines that write a file which will do. */
#define EXPORT_ADVICE                                                                              \
    "batch = {0: torch.export.Dim.DYNAMIC}; "                                                      \
    "export = lambda m: torch.export.export(m, (x,), dynamic_shapes=(batch,)); "
#define ONE_PROGRAM_ADVICE EXPORT_ADVICE "torch.export.save(export(model.train()), \"model.pt2\")"
#define TWO_PROGRAMS_ADVICE                                                                        \
    "from torch.export.pt2_archive._package import package_pt2; " EXPORT_ADVICE                    \
    "package_pt2(\"model.pt2\", exported_programs={\"train\": export(model.train()), "             \
    "\"eval\": export(model.eval())})"

#endif
