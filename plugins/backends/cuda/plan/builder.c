#include "plan/builder.h"

#include "ir/shapes.h"

#include <stdlib.h>
#include <string.h>

/* Gradients wait for a common launch until they are this many floats. */
#define GRADIENT_BATCH_FLOATS (1 << 20)
#define FIRST_PACKING_FLOATS (1 << 16)

static void *checked(builder *b, void *allocated)
{
    if (!allocated)
        b->status = th_fail(b->error, TH_NO_MEMORY, "out of memory");
    return allocated;
}

void *builder_allocate(builder *b, size_t bytes)
{
    return b->status == TH_OK ? checked(b, calloc(1, bytes + 1)) : NULL;
}

void *builder_grow(builder *b, void **items, int32_t *count, int32_t *capacity, size_t item_bytes)
{
    if (b->status != TH_OK)
        return NULL;
    if (*count == *capacity) {
        int32_t larger = 2 * *capacity + 16;
        void *moved = checked(b, realloc(*items, larger * item_bytes));
        if (!moved)
            return NULL;
        *items = moved;
        *capacity = larger;
    }
    return memset((char *)*items + (*count)++ * item_bytes, 0, item_bytes);
}

view builder_value(builder *b, value described, int32_t type)
{
    value *added = builder_append(b, &b->made->values);
    if (!added) {
        free(described.contents);
        return (view){0};
    }
    *added = described;
    return (view){.value = b->made->values.count - 1, .type = type};
}

view builder_scratch(builder *b, int64_t elements, int32_t type)
{
    return builder_value(b, (value){.area = AREA_WORK, .bytes = elements * element_bytes(type)},
                         type);
}

view builder_run_values(builder *b)
{
    if (b->run_values.value)
        return b->run_values;
    const value input = {.area = AREA_INPUTS, .bytes = sizeof(run_values), .input = RUN_VALUES};
    return b->run_values = builder_value(b, input, ELEMENT_FP32);
}

static step *add_step(builder *b, const method *how, const void *arguments, size_t bytes)
{
    void *kept = builder_allocate(b, bytes);
    step *added = kept ? builder_append(b, &b->made->steps) : NULL;
    if (added)
        *added = (step){.how = how,
                        .arguments = memcpy(kept, arguments, bytes),
                        .node = b->node,
                        .gradients_ready = -1,
                        .is_aside = b->is_aside};
    else
        free(kept);
    return added;
}

void builder_emit(builder *b, const method *how, const void *arguments)
{
    add_step(b, how, arguments, how->bytes);
}

void builder_download(builder *b, view from, int64_t first, const th_tensor *output)
{
    add_step(b, NULL, &(download){from, first, output, 0}, sizeof(download));
}

const th_shape *tensor_shape(const builder *b, int32_t id)
{
    return &b->program->tensors[id].shape;
}

/* Where the layouts are the same, that is CHANNELS_LAST. */
static enum layout distinct(const builder *b, int32_t id, enum layout layout)
{
    const th_shape *shape = tensor_shape(b, id);
    bool differ = shape->rank == 4 && shape->dims[1] > 1 && shape->dims[2] * shape->dims[3] > 1;
    return differ ? layout : CHANNELS_LAST;
}

void tensor_define(builder *b, int32_t id, enum layout layout, view as)
{
    tensor_forms *forms = &b->tensors[id];
    forms->layout = distinct(b, id, layout);
    forms->type = as.type;
    forms->views[forms->layout][as.type] = as;
    forms->pending = (formula){0};
}

view tensor_write(builder *b, int32_t id, enum layout layout, int32_t type)
{
    if (id == TH_NO_TENSOR)
        return (view){0};
    view fresh = builder_scratch(b, th_shape_count(tensor_shape(b, id)), type);
    tensor_define(b, id, layout, fresh);
    return fresh;
}

formula tensor_formula(const builder *b, int32_t id, view x)
{
    const th_shape *shape = tensor_shape(b, id);
    int64_t channels = shape->rank ? extent_of_features(shape).channels : 1;
    return (formula){.x = x, .rows = th_shape_count(shape) / channels, .channels = channels};
}

void tensor_defer(builder *b, int32_t id, int32_t type, formula of)
{
    if (id == TH_NO_TENSOR)
        return;
    b->tensors[id].layout = CHANNELS_LAST;
    b->tensors[id].type = type;
    b->tensors[id].pending = of;
}

/* Of a tensor that no node writes, or in the state or the gradients. */
static view own_place(builder *b, const th_tensor *tensor)
{
    value place = {.bytes = th_shape_bytes(&tensor->shape)};
    if (tensor->place == TH_PLACE_STATE || tensor->place == TH_PLACE_GRADIENT) {
        place.area = tensor->place == TH_PLACE_STATE ? AREA_STATE : AREA_GRADIENTS;
        place.offset = tensor->at * (int64_t)sizeof(float);
    } else if (tensor->place == TH_PLACE_CONSTANT) {
        place.area = AREA_TABLES;
        place.constant = tensor->values;
    } else {
        place.area = AREA_INPUTS;
        place.input = tensor->at;
        place.is_scalar = tensor->place == TH_PLACE_SCALAR;
    }
    return builder_value(b, place, ELEMENT_FP32);
}

bool tensor_is_known(const builder *b, int32_t id)
{
    const tensor_forms *forms = &b->tensors[id];
    return !forms->is_written || forms->pending.x.value ||
           forms->views[forms->layout][forms->type].value;
}

/* After the first use of a tensor that no node writes. */
static void make_room_for_bytes(builder *b, const th_tensor *tensor, view floats)
{
    const th_shape *shape = &tensor->shape;
    if (tensor->place != TH_PLACE_INPUT || tensor->at != 0 || shape->type != TH_FLOAT32 ||
        shape->rank != 4 || shape->dims[1] > TH_BYTE_CHANNELS)
        return;
    const value room = {.area = AREA_INPUTS,
                        .bytes = BYTE_TABLE_BYTES + th_shape_count(shape),
                        .input = IMAGE_BYTES};
    b->made->images = floats.value;
    b->made->image_bytes = builder_value(b, room, ELEMENT_FP32).value;
    b->made->image_size = extent_of(shape);
}

static view original(builder *b, int32_t id)
{
    tensor_forms *forms = &b->tensors[id];
    if (forms->pending.x.value) {
        pointwise op = {.of = forms->pending};
        op.y = tensor_write(b, id, forms->layout, forms->type);
        builder_emit(b, &pointwise_method, &op);
    } else if (!forms->is_written && !forms->views[forms->layout][forms->type].value) {
        const view place = own_place(b, &b->program->tensors[id]);
        tensor_define(b, id, PLAIN, place);
        make_room_for_bytes(b, &b->program->tensors[id], place);
    }
    return forms->views[forms->layout][forms->type];
}

void tensor_alias(builder *b, int32_t id, int32_t source)
{
    original(b, source);
    const enum layout layout = shape_equal(tensor_shape(b, id), tensor_shape(b, source))
                                   ? b->tensors[source].layout
                                   : PLAIN;
    const view same = tensor_read(b, source, layout, ANY_TYPE);
    tensor_define(b, id, layout, same);
    if (b->tensors[source].readers > 1 || source != b->node->inputs[0])
        b->made->values.items[same.value].is_shared = true;
}

/* Whether it lies in the state from the start of a run. */
static bool is_stored(const builder *b, int32_t id)
{
    return b->program->tensors[id].place == TH_PLACE_STATE && !b->tensors[id].is_written;
}

static void add_conversion(builder *b, conversions *into, int32_t id, enum layout layout, view to)
{
    uint32_t job = into->count++;
    into->from[job] = original(b, id);
    into->to[job] = to;
    into->sizes[job].elements = th_shape_count(tensor_shape(b, id));
    if (distinct(b, id, layout) == b->tensors[id].layout)
        return;
    extent size = extent_of(tensor_shape(b, id));
    int64_t pixels = size.height * size.width;
    into->sizes[job].rows = layout == PLAIN ? pixels : size.channels;
    into->sizes[job].columns = layout == PLAIN ? size.channels : pixels;
}

static int64_t floats_in(const conversions *waiting)
{
    int64_t floats = 0;
    for (uint32_t job = 0; job < waiting->count; job++)
        floats += waiting->sizes[job].elements;
    return floats;
}

/* NULL where there is nothing to do. */
static step *flush(builder *b, conversions *waiting)
{
    step *added =
        waiting->count ? add_step(b, &conversions_method, waiting, sizeof *waiting) : NULL;
    if (added) {
        added->node = NULL;
        added->is_aside = true;
    }
    *waiting = (conversions){0};
    return added;
}

static void move_to_front(builder *b, step *added)
{
    if (!added)
        return;
    step *place = b->made->steps.items + b->made->preparations++;
    const step moved = *added;
    memmove(place + 1, place, (added - place) * sizeof *place);
    *place = moved;
    place->is_aside = true;
}

static void flush_packing(builder *b)
{
    b->packed_floats += floats_in(&b->packing);
    move_to_front(b, flush(b, &b->packing));
}

/* Earlier layers' conversions go first. */
void builder_prepare(builder *b, int32_t id, const method *how, const void *arguments)
{
    if (!is_stored(b, id)) {
        builder_emit(b, how, arguments);
        return;
    }
    flush_packing(b);
    move_to_front(b, add_step(b, how, arguments, how->bytes));
}

/* The launches grow, so that the first layers need not wait for the last ones' weights. */
static bool packing_is_full(const builder *b)
{
    return b->packing.count == MOST_CONVERSIONS ||
           floats_in(&b->packing) > FIRST_PACKING_FLOATS + 4 * b->packed_floats;
}

view tensor_read(builder *b, int32_t id, enum layout layout, int32_t type)
{
    if (id == TH_NO_TENSOR)
        return (view){0};
    view first = original(b, id);
    view(*by_type)[ELEMENT_TYPES] = &b->tensors[id].views[distinct(b, id, layout)];
    if (type == ANY_TYPE)
        type = first.type;
    view *wanted = &(*by_type)[type];
    if (wanted->value)
        return *wanted;
    *wanted = builder_scratch(b, th_shape_count(tensor_shape(b, id)), type);
    if (is_stored(b, id)) {
        add_conversion(b, &b->packing, id, layout, *wanted);
        if (packing_is_full(b))
            flush_packing(b);
    } else {
        conversions one = {0};
        add_conversion(b, &one, id, layout, *wanted);
        builder_emit(b, &conversions_method, &one);
    }
    return *wanted;
}

static void store_gradient(builder *b, int32_t id)
{
    view from = original(b, id);
    view home = own_place(b, &b->program->tensors[id]);
    add_conversion(b, &b->gradients, id, PLAIN, home);
    if (b->status != TH_OK)
        return;
    /* Once it is reported, a collective may change it under a later reader. */
    value *staged = &b->made->values.items[from.value];
    if (staged->area == AREA_WORK && !staged->home && !staged->is_shared &&
        from.type == ELEMENT_FP32 && b->tensors[id].layout == distinct(b, id, PLAIN) &&
        !b->tensors[id].readers)
        staged->home = home.value;
}

static void flush_gradients(builder *b, int32_t nodes_done)
{
    b->gradients.accumulates = true;
    step *added = flush(b, &b->gradients);
    if (added)
        added->gradients_ready = gradients_final_from(b->program, nodes_done);
}

/* From here on the buffer is what the node gave it, and its earlier forms are out of date. */
static void renew_buffer(builder *b, int32_t id)
{
    const view next = original(b, id);
    const tensor_forms before = b->tensors[id];
    b->tensors[id] = (tensor_forms){.readers = before.readers, .is_written = true};
    tensor_define(b, id, before.layout, next);
    b->made->values.items[next.value].is_shared = true;
}

void builder_settle(builder *b)
{
    for (uint32_t i = 0; i < b->node->output_count; i++) {
        int32_t id = b->node->outputs[i];
        const th_tensor *tensor = id == TH_NO_TENSOR ? NULL : &b->program->tensors[id];
        if (tensor && tensor->place == TH_PLACE_OUTPUT)
            builder_download(b, tensor_read(b, id, PLAIN, ELEMENT_FP32), 0, tensor);
        if (tensor && tensor->place == TH_PLACE_GRADIENT)
            store_gradient(b, id);
        if (tensor && tensor->place == TH_PLACE_STATE)
            renew_buffer(b, id);
    }
    if (floats_in(&b->gradients) >= GRADIENT_BATCH_FLOATS ||
        b->gradients.count + TH_MAX_OPERANDS > MOST_CONVERSIONS)
        flush_gradients(b, (int32_t)(b->node - b->program->nodes) + 1);
}

/* A step aside follows all before it on both streams, and so whatever reads the old value. */
static void store_buffers(builder *b)
{
    conversions waiting = {0};
    for (int32_t id = 0; id < b->program->tensor_count; id++) {
        const th_tensor *tensor = &b->program->tensors[id];
        if (tensor->place == TH_PLACE_STATE && b->tensors[id].is_written)
            add_conversion(b, &waiting, id, PLAIN, own_place(b, tensor));
        if (waiting.count == MOST_CONVERSIONS)
            flush(b, &waiting);
    }
    flush(b, &waiting);
}

void builder_finish(builder *b)
{
    store_buffers(b);
    flush_gradients(b, b->program->node_count);
    flush_packing(b);
}
