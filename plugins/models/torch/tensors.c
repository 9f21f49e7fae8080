#include "tensors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MOST_VALUES (INT64_C(1) << 40)

static int64_t bytes_of(int64_t dtype)
{
    static const int64_t bytes[] = {
        [DTYPE_UINT8] = 1, [DTYPE_INT8] = 1,    [DTYPE_INT16] = 2, [DTYPE_INT32] = 4,
        [DTYPE_INT64] = 8, [DTYPE_HALF] = 2,    [DTYPE_FLOAT] = 4, [DTYPE_DOUBLE] = 8,
        [DTYPE_BOOL] = 1,  [DTYPE_BFLOAT16] = 2};
    return dtype >= 0 && dtype < (int64_t)TH_COUNT(bytes) ? bytes[dtype] : 0;
}

static float from_half(uint16_t bits)
{
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? ldexpf((float)(1024 + fraction), exponent - 25)
                                      : ldexpf((float)fraction, -24);
    return bits >> 15 ? -size : size;
}

static float element_at(const stored_tensor *tensor, int64_t at)
{
    const void *data = tensor->member->data;
    switch (tensor->dtype) {
    case DTYPE_FLOAT:
        return ((const float *)data)[at];
    case DTYPE_DOUBLE:
        return (float)((const double *)data)[at];
    case DTYPE_HALF:
        return from_half(((const uint16_t *)data)[at]);
    case DTYPE_BFLOAT16:
        return (union {
                   uint32_t bits;
                   float real;
               }){(uint32_t)((const uint16_t *)data)[at] << 16}
            .real;
    case DTYPE_INT64:
        return (float)((const int64_t *)data)[at];
    case DTYPE_INT32:
        return (float)((const int32_t *)data)[at];
    case DTYPE_INT16:
        return ((const int16_t *)data)[at];
    case DTYPE_INT8:
        return ((const int8_t *)data)[at];
    default:
        return ((const uint8_t *)data)[at];
    }
}

typedef struct layout {
    int64_t offset, strides[TH_MAX_RANK];
    bool is_dense;
} layout;

/* False unless all its elements lie inside the member. */
static bool read_layout(stored_tensor *tensor, layout *found)
{
    const json_t *sizes = member(tensor->meta, "sizes"), *strides = member(tensor->meta, "strides");
    const int64_t held = (int64_t)tensor->member->bytes / bytes_of(tensor->dtype);
    tensor->shape = (th_shape){TH_FLOAT32, (uint32_t)json_array_size(sizes), {0}};
    *found = (layout){.offset = integer_of(member(tensor->meta, "storage_offset"), "as_int"),
                      .is_dense = true};
    double count = 1, last = (double)found->offset;
    for (uint32_t axis = tensor->shape.rank; axis-- > 0;) {
        const int64_t length = tensor->shape.dims[axis] =
            integer_of(json_array_get(sizes, axis), "as_int");
        const int64_t stride = found->strides[axis] =
            integer_of(json_array_get(strides, axis), "as_int");
        found->is_dense &= length == 1 || (double)stride == count;
        count *= (double)length;
        last += (double)(length - 1) * (double)stride;
        if (length < 0 || length > INT32_MAX || stride < 0 || count > MOST_VALUES)
            return false;
    }
    return count == 0 || (found->offset >= 0 && last < (double)held);
}

static th_status convert(stored_tensor *tensor, const layout *from, zip_file *zip, th_error *error)
{
    const int64_t count = th_shape_count(&tensor->shape);
    if (count && tensor->dtype == DTYPE_FLOAT && from->is_dense) {
        tensor->values = (const float *)tensor->member->data + from->offset;
        return TH_OK;
    }
    TH_TRY(zip_allocate(zip, (uint64_t)count * sizeof(float), (void **)&tensor->converted, error));
    tensor->values = tensor->converted;
    for (int64_t i = 0; i < count; i++) {
        int64_t at = from->offset, rest = i;
        for (uint32_t axis = tensor->shape.rank; axis-- > 0; rest /= tensor->shape.dims[axis])
            at += rest % tensor->shape.dims[axis] * from->strides[axis];
        tensor->converted[i] = element_at(tensor, at);
    }
    if (tensor_is_counter(tensor))
        tensor->count = ((const int64_t *)tensor->member->data)[from->offset];
    return TH_OK;
}

static th_status read_tensor(stored_tensor *tensor, const json_t *entry, zip_file *zip,
                             const char *folder, th_error *error)
{
    tensor->meta = member(entry, "tensor_meta");
    tensor->dtype = integer_of(tensor->meta, "dtype");
    tensor->is_trained = json_is_true(member(entry, "is_param")) &&
                         json_is_true(member(tensor->meta, "requires_grad"));
    tensor->member = zip_find(zip, "data/%s/%s", folder, text_of(entry, "path_name"));
    if (json_is_true(member(entry, "use_pickle")))
        return th_fail(
            error, TH_UNSUPPORTED,
            "%s is pickled, as a subclass of Tensor is; export the model with plain tensors",
            tensor->name);
    if (!bytes_of(tensor->dtype))
        return th_fail(error, TH_UNSUPPORTED,
                       "%s has PyTorch's type %" PRId64 ", which is neither real nor integer",
                       tensor->name, tensor->dtype);
    if (json_array_size(member(tensor->meta, "sizes")) > TH_MAX_RANK)
        return th_fail(error, TH_UNSUPPORTED, "%s has more than %d dimensions", tensor->name,
                       TH_MAX_RANK);
    layout from;
    if (!tensor->member || !read_layout(tensor, &from))
        return th_fail(error, TH_DAMAGED,
                       "it lacks the values of %s; a model on the meta device has none",
                       tensor->name);
    return convert(tensor, &from, zip, error);
}

/* Tied weights are one member, seen in the same way. `firsts` has the first tensor of each. */
static void find_tie(tensor_list *all, stored_tensor *tensor, json_t *firsts)
{
    char *view = json_dumps(tensor->meta, JSON_COMPACT), key[2048];
    snprintf(key, sizeof key, "%p %s", (const void *)tensor->member, view ? view : "");
    free(view);
    const json_t *first = member(firsts, key);
    if (first)
        tensor->tied_to = &all->items[json_integer_value(first)];
    else
        json_object_set_new(firsts, key, json_integer(tensor - all->items));
}

th_status tensors_read(tensor_list *all, zip_file *zip, const char *folder, th_error *error)
{
    json_t *entries = json_object_get(all->config, "config"), *entry, *firsts = json_object();
    all->numbers = json_object();
    th_status status = zip_allocate(zip, json_object_size(entries) * sizeof *all->items,
                                    (void **)&all->items, error);
    const char *name;
    json_object_foreach (entries, name, entry) {
        if (status != TH_OK)
            break;
        json_object_set_new(all->numbers, name, json_integer((json_int_t)all->count));
        stored_tensor *tensor = &all->items[all->count++];
        tensor->name = name;
        if ((status = read_tensor(tensor, entry, zip, folder, error)) == TH_OK)
            find_tie(all, tensor, firsts);
    }
    json_decref(firsts);
    return status;
}

void tensors_free(tensor_list *all)
{
    for (size_t i = 0; i < all->count; i++)
        free(all->items[i].converted);
    free(all->items);
    json_decref(all->numbers);
    json_decref(all->config);
}

const stored_tensor *tensor_find(const tensor_list *all, const char *name)
{
    const json_t *number = member(all->numbers, name);
    return number ? &all->items[json_integer_value(number)] : NULL;
}

bool tensor_is_counter(const stored_tensor *tensor)
{
    const char *dot = strrchr(tensor->name, '.');
    return tensor->dtype == DTYPE_INT64 && tensor->shape.rank == 0 &&
           strcmp(dot ? dot + 1 : tensor->name, "num_batches_tracked") == 0;
}
