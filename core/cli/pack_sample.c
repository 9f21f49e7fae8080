#include "pack_sample.h"

#include "index_file.h"
#include "png.h"

#include <inttypes.h>

/* What the webdataset plugin takes by default, the first that is present. */
static const char *const default_inputs[] = {"jpg",       "jpeg", "png",  "ppm", "webp", "pgm",
                                             "input.npy", "jfif", "bmp",  "gif", "tif",  "tiff",
                                             "avif",      "heic", "heif", NULL};
static const char *const default_targets[] = {"cls",      "target.npy", "mask.png", "mask.gif",
                                              "mask.tif", "mask.tiff",  NULL};

/* A dot in the last segment would end the key, readers skip a first segment like __meta__, and
 * extracting must not leave the folder. */
static void add_key(buffer *into, const char *key)
{
    size_t bytes = strlen(key), first = strcspn(key, "/");
    buffer_print(into, "%s%s", key, bytes == 0 || key[bytes - 1] == '/' ? "_" : "");
    char *safe = into->data;
    const char *last = strrchr(safe, '/');
    for (char *at = safe; *at; at++)
        if ((uint8_t)*at < ' ' || (*at == '.' && (!last || at > last || at[1] == '.')))
            *at = '_';
    if (*safe == '/' || (last && text_after(safe, "__") && text_after(safe + first - 2, "__")))
        *safe = '-';
    buffer_add(into, "", 1);
}

static void add_npy(buffer *into, const th_array *array)
{
    enum {
        LEAD_BYTES = 10,
        ALIGNMENT = 64
    };
    const th_shape *shape = &array->shape;
    buffer header = {0};
    buffer_print(&header, "{'descr': '%s', 'fortran_order': False, 'shape': (",
                 shape->type == TH_UINT8   ? "|u1"
                 : shape->type == TH_INT64 ? "<i8"
                                           : "<f4");
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        buffer_print(&header, "%" PRId64 ",", shape->dims[axis]);
    buffer_print(&header, ")}");
    int length = (int)round_up((int64_t)header.bytes + LEAD_BYTES + 1, ALIGNMENT) - LEAD_BYTES;
    const uint8_t lead[LEAD_BYTES] = {0x93, 'N', 'U', 'M',           'P',
                                      'Y',  1,   0,   length & 0xFF, length >> 8};
    buffer_add(into, lead, sizeof lead);
    buffer_print(into, "%-*s\n", length - 1, header.data);
    buffer_add(into, array->data, (size_t)th_shape_bytes(shape));
    free(header.data);
}

typedef enum file_form {
    AS_BYTES,
    AS_PNG,
    AS_DECIMAL,
    AS_NPY
} file_form;

static file_form form_of(const th_array *array)
{
    const th_shape *shape = &array->shape;
    if (shape->type == TH_UINT8 && shape->rank == 1)
        return AS_BYTES;
    bool fits_png = array->form == TH_FORM_IMAGE && shape->type == TH_UINT8 &&
                    (shape->dims[2] == 1 || shape->dims[2] == 3);
    return fits_png ? AS_PNG : AS_NPY;
}

static void add_file(buffer *into, const char *extension, const th_array *array, file_form form)
{
    const int64_t *dims = array->shape.dims;
    uint64_t bytes = 0;
    buffer_add(into, extension, strlen(extension) + 1);
    buffer_add(into, &bytes, sizeof bytes);
    size_t start = into->bytes;
    if (form == AS_PNG)
        png_encode(into, array->data, dims[0], dims[1], dims[2], NULL);
    else if (form == AS_DECIMAL)
        buffer_print(into, "%" PRId64, *(const int64_t *)array->data);
    else if (form == AS_NPY)
        add_npy(into, array);
    else if (dims[0] > 0)
        buffer_add(into, array->data, (size_t)dims[0]);
    bytes = into->bytes - start;
    memcpy(into->data + start - sizeof bytes, &bytes, sizeof bytes);
}

static const char *image_extension(const th_field *image)
{
    static const struct {
        size_t at;
        const char *sign, *extension;
    } signs[] = {{0, "\x89PNG", "png"}, {0, "RIFF", "webp"},    {0, "P", "ppm"},
                 {0, "BM", "bmp"},      {0, "GIF", "gif"},      {0, "II", "tif"},
                 {0, "MM", "tif"},      {4, "ftypavi", "avif"}, {4, "ftyp", "heic"}};
    for (const char *const *name = default_inputs; *name; name++)
        if (image->name && text_equal(image->name, *name) && !text_equal(*name, "input.npy"))
            return *name;
    for (size_t i = 0; i < TH_COUNT(signs); i++) {
        size_t bytes = strlen(signs[i].sign);
        if ((size_t)image->array.shape.dims[0] >= signs[i].at + bytes &&
            memcmp((const char *)image->array.data + signs[i].at, signs[i].sign, bytes) == 0)
            return signs[i].extension;
    }
    return "jpg";
}

/* Reserves `chosen`, and the defaults that a reader would prefer to it. */
static void reserve_names(text_list *taken, const char *const *defaults, const char *chosen)
{
    for (; *defaults && !text_equal(*defaults, chosen); defaults++)
        *list_add(taken) = text_copy(*defaults);
    *list_add(taken) = text_copy(chosen);
}

static void add_further_field(buffer *into, const th_field *field, bool has_numbered_inputs,
                              text_list *taken)
{
    static const char *const suffixes[] = {[AS_BYTES] = "", [AS_PNG] = ".png", [AS_NPY] = ".npy"};
    file_form form = form_of(&field->array);
    char *name = text_lower(text_format("%s%s", field->name ? field->name : "", suffixes[form]));
    for (char *at = name; *at; at++)
        if (*at == '/' || (uint8_t)*at < ' ')
            *at = '_';
    while (text_list_has(taken, name) || text_after(name, "__") ||
           (has_numbered_inputs && text_after(name, "input"))) {
        char *longer = text_format("extra.%s", name);
        free(name);
        name = longer;
    }
    *list_add(taken) = name;
    add_file(into, name, &field->array, form);
}

/* Returns the extension, which is "input.npy" for a tensor. */
static const char *choose_input_form(const th_field *input, file_form *form)
{
    *form = input->array.form == TH_FORM_ENCODED ? AS_BYTES
            : form_of(&input->array) == AS_PNG   ? AS_PNG
                                                 : AS_NPY;
    return *form == AS_BYTES ? image_extension(input) : *form == AS_PNG ? "png" : "input.npy";
}

/* Several are numbered, as input1.jpg and input2.npy. */
static void add_inputs(buffer *into, const source_record *record, text_list *taken)
{
    for (int i = 0; i < record->input_count; i++) {
        file_form form;
        const char *extension = choose_input_form(record->inputs[i], &form);
        char *name = record->input_count == 1
                         ? text_copy(extension)
                         : text_format("input%d.%s", i + 1, form == AS_NPY ? "npy" : extension);
        add_file(into, name, &record->inputs[i]->array, form);
        reserve_names(taken, default_inputs, name);
        free(name);
    }
}

static void add_target(buffer *into, const th_field *target, text_list *taken)
{
    const th_array *array = target ? &target->array : NULL;
    file_form form = !array || array_is_file(array)                            ? AS_BYTES
                     : array->shape.rank == 0 && array->shape.type == TH_INT64 ? AS_DECIMAL
                                                                               : AS_NPY;
    char *name = !array               ? text_copy("")
                 : form == AS_BYTES   ? text_format("mask.%s", image_extension(target))
                 : form == AS_DECIMAL ? text_copy("cls")
                                      : text_copy("target.npy");
    if (array)
        add_file(into, name, array, form);
    reserve_names(taken, default_targets, name);
    free(name);
}

static bool is_chosen(const source_record *record, const th_field *field)
{
    for (int i = 0; i < record->input_count; i++)
        if (record->inputs[i] == field)
            return true;
    return field == record->target;
}

static void add_fields(buffer *into, const source_record *record)
{
    text_list taken = {0};
    add_inputs(into, record, &taken);
    add_target(into, record->target, &taken);
    for (const th_field *one = record->fields; one < record->fields + record->field_count; one++)
        if (!is_chosen(record, one))
            add_further_field(into, one, record->input_count > 1, &taken);
    text_list_free(&taken);
}

th_status packed_sample_new(const source_record *record, packed_sample **made, th_error *error)
{
    buffer data = {0};
    add_key(&data, record->key);
    add_fields(&data, record);
    packed_sample *one = *made = malloc(sizeof *one + data.bytes);
    if (one) {
        *one = (packed_sample){.classes = index_file_count_classes(record), .bytes = data.bytes};
        memcpy(one->data, data.data, data.bytes);
    }
    free(data.data);
    return one ? TH_OK
               : th_fail(error, TH_NO_MEMORY, "no memory for the samples; lower [cache] limit");
}

bool packed_sample_next(const packed_sample *one, packed_file *file)
{
    const char *at = file->content ? file->content + file->bytes : strchr(one->data, 0) + 1;
    if (at == one->data + one->bytes)
        return false;
    const char *size = strchr(at, 0) + 1;
    *file = (packed_file){.extension = at, .content = size + sizeof file->bytes};
    memcpy(&file->bytes, size, sizeof file->bytes);
    return true;
}
