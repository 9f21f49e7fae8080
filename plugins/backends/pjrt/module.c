#include "module.h"

#include "operations.h"

#include <stdlib.h>

/* An argument, and what the program has made of it so far. */
typedef struct slot {
    int64_t place;
    hlo latest; /* none until it is written */
    size_t result;
} slot;

typedef struct writer {
    const th_program *program;
    stored *all;
    bool in_bf16;
    module *made;
    hlo_body body;
    hlo *values; /* by tensor, but for the stored ones */
    slot *slots; /* by argument */
} writer;

/* The index of the argument, which is added if it is new. */
static size_t argument(writer *self, port wanted, hlo_type type)
{
    module *made = self->made;
    for (size_t i = 0; i < made->argument_count; i++) {
        const port *each = &made->arguments[i];
        if (each->kind == wanted.kind && each->at == wanted.at && each->tensor == wanted.tensor)
            return i;
    }
    wanted.value = hlo_new(&self->body, type);
    made->arguments[made->argument_count] = wanted;
    return made->argument_count++;
}

static hlo given(writer *self, enum port_kind kind, int64_t at, hlo_type type)
{
    return self->made->arguments[argument(self, (port){.kind = kind, .at = at}, type)].value;
}

static hlo number(writer *self, int64_t index)
{
    const hlo all = given(self, PORT_NUMBERS, 0, (hlo_type){HLO_F32, SHAPE(NUMBER_COUNT)});
    return hlo_reshape(hlo_slice(all, 0, index, 1, 1), SCALAR);
}

static hlo flag(writer *self, enum number index)
{
    return hlo_compare(number(self, index), "NE", hlo_scalar(&self->body, 0));
}

static bool is_stored(const th_tensor *tensor)
{
    return tensor->place == TH_PLACE_STATE || tensor->place == TH_PLACE_GRADIENT;
}

static th_status find_slot(writer *self, const th_tensor *tensor, size_t *index, th_error *error)
{
    port wanted = {.kind = PORT_STORED};
    TH_TRY(stored_find(self->all, tensor, &wanted.tensor, error));
    *index = argument(self, wanted, (hlo_type){HLO_F32, wanted.tensor->shape});
    self->slots[*index].place = tensor->place;
    return TH_OK;
}

static th_status read_tensor(writer *self, int32_t id, hlo *value, th_error *error)
{
    const th_tensor *tensor = &self->program->tensors[id];
    hlo *known = &self->values[id];
    if (is_stored(tensor)) {
        size_t index;
        TH_TRY(find_slot(self, tensor, &index, error));
        const hlo latest = self->slots[index].latest;
        *known =
            hlo_reshape(latest.body ? latest : self->made->arguments[index].value, tensor->shape);
    } else if (tensor->place == TH_PLACE_INPUT) {
        const hlo_element element = tensor->shape.type == TH_INT64 ? HLO_I64 : HLO_F32;
        *known = given(self, PORT_INPUT, tensor->at, (hlo_type){element, tensor->shape});
    } else if (!known->body && tensor->place == TH_PLACE_SCALAR) {
        *known = number(self, NUMBER_SCALARS + tensor->at);
        if (tensor->at >= self->made->scalar_count)
            self->made->scalar_count = tensor->at + 1;
    } else if (!known->body && tensor->place == TH_PLACE_CONSTANT) {
        *known = hlo_floats(&self->body, tensor->shape, tensor->values);
    }
    *value = *known;
    return known->body ? TH_OK
                       : th_fail(error, TH_INVALID, "tensor %d is read but not written", id);
}

static th_status write_tensor(writer *self, int32_t id, hlo value, th_error *error)
{
    const th_tensor *tensor = &self->program->tensors[id];
    module *made = self->made;
    if (is_stored(tensor)) {
        size_t index;
        TH_TRY(find_slot(self, tensor, &index, error));
        self->slots[index].latest = hlo_reshape(value, made->arguments[index].tensor->shape);
        return TH_OK;
    }
    self->values[id] = hlo_reshape(value, tensor->shape);
    if (tensor->place == TH_PLACE_OUTPUT)
        made->results[made->result_count++] =
            (port){.kind = PORT_OUTPUT, .at = tensor->at, .value = self->values[id]};
    return TH_OK;
}

static th_status write_node(writer *self, const th_node *node, th_error *error)
{
    call op = {
        .body = &self->body, .program = self->program, .node = node, .in_bf16 = self->in_bf16};
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] != TH_NO_TENSOR)
            TH_TRY(read_tensor(self, node->inputs[i], &op.in[i], error));
    if (node->outputs[0] != TH_NO_TENSOR)
        op.shape = *node_output_shape(self->program, node);
    if (node->operation == TH_OP_DROPOUT)
        op.sample_keys =
            given(self, PORT_SAMPLE_KEYS, 0, (hlo_type){HLO_U64, SHAPE(self->program->samples)});
    if (!operations_write(&op))
        return th_fail(error, TH_UNSUPPORTED, "%s: this backend has no operation %u", node->name,
                       node->operation);
    for (uint32_t i = 0; i < node->output_count; i++)
        if (node->outputs[i] != TH_NO_TENSOR)
            TH_TRY(write_tensor(self, node->outputs[i], op.out[i], error));
    for (uint32_t i = 0; i < node->input_count; i++)
        if (op.assigned[i].body)
            TH_TRY(write_tensor(self, node->inputs[i], op.assigned[i], error));
    return TH_OK;
}

static hlo or_zero(hlo condition, hlo x)
{
    return hlo_select(condition, x, hlo_filled(x, 0));
}

static hlo summed_gradient(writer *self, hlo before, hlo own)
{
    if (self->all->on->count > 1)
        own = hlo_all_reduce(or_zero(flag(self, NUMBER_TAKES_PART), own));
    return hlo_binary("add", own, or_zero(flag(self, NUMBER_ACCUMULATES), before));
}

/* Each replica moves its own statistics until the step's last run, as each rank does. */
static hlo averaged_statistic(writer *self, hlo before, hlo own)
{
    if (self->all->on->count == 1)
        return own;
    own = hlo_select(flag(self, NUMBER_TAKES_PART), own, before);
    const hlo share = hlo_expand(number(self, NUMBER_SHARE), own.type.shape);
    const hlo mean = hlo_all_reduce(hlo_binary("multiply", own, share));
    return hlo_select(flag(self, NUMBER_AVERAGES), mean, own);
}

static void return_stored(writer *self)
{
    module *made = self->made;
    for (size_t i = 0; i < made->argument_count; i++) {
        slot *each = &self->slots[i];
        if (!each->latest.body)
            continue;
        port result = made->arguments[i];
        result.value = self->program->kind != TH_PROGRAM_TRAIN ? each->latest
                       : each->place == TH_PLACE_GRADIENT
                           ? summed_gradient(self, result.value, each->latest)
                           : averaged_statistic(self, result.value, each->latest);
        each->result = made->result_count;
        made->results[made->result_count++] = result;
    }
}

static void print_result_types(const module *made, FILE *text)
{
    for (size_t i = 0; i < made->result_count; i++)
        fprintf(text, "%s%s", i ? ", " : "", hlo_type_text(made->results[i].value.type).text);
}

static void print_module(const writer *self, const char *body, FILE *text)
{
    static const char *const names[] = {[TH_PROGRAM_TRAIN] = "train",
                                        [TH_PROGRAM_UPDATE] = "update",
                                        [TH_PROGRAM_EVALUATE] = "evaluate"};
    const module *made = self->made;
    fprintf(text, "module @%s {\nfunc.func public @main(", names[self->program->kind]);
    for (size_t i = 0; i < made->argument_count; i++) {
        const hlo value = made->arguments[i].value;
        fprintf(text, "%s\n%%%d: %s", i ? "," : "", value.id, hlo_type_text(value.type).text);
        if (self->slots[i].latest.body)
            fprintf(text, " {tf.aliasing_output = %zu : i32}", self->slots[i].result);
    }
    fputs(") -> (", text);
    print_result_types(made, text);
    fputs(") {\n", text);
    fputs(body, text);
    fputs("\"func.return\"(", text);
    for (size_t i = 0; i < made->result_count; i++)
        fprintf(text, "%s%%%d", i ? ", " : "", made->results[i].value.id);
    fputs(") : (", text);
    print_result_types(made, text);
    fputs(") -> ()\n}\n}\n", text);
}

/* Closes a stream in memory, and returns `status` unless it has run out of that. */
static th_status finish(FILE *text, th_status status, th_error *error)
{
    const bool has_failed = ferror(text);
    return (fclose(text) || has_failed) && status == TH_OK
               ? th_fail(error, TH_NO_MEMORY, "out of memory")
               : status;
}

static th_status write_body(writer *self, char **body, th_error *error)
{
    size_t size;
    if (!(self->body.text = open_memstream(body, &size)))
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    th_status status = TH_OK;
    for (int32_t i = 0; i < self->program->node_count && status == TH_OK; i++)
        status = write_node(self, &self->program->nodes[i], error);
    if (status == TH_OK)
        return_stored(self);
    return finish(self->body.text, status, error);
}

static th_status wrap_body(const writer *self, const char *body, char **text, th_error *error)
{
    size_t size;
    FILE *whole = open_memstream(text, &size);
    if (!whole)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    print_module(self, body, whole);
    return finish(whole, TH_OK, error);
}

th_status module_write(const th_program *program, stored *all, bool in_bf16, module *made,
                       char **text, th_error *error)
{
    const size_t most = (size_t)program->tensor_count + 2; /* with the numbers and the keys */
    *made =
        (module){.arguments = calloc(most, sizeof(port)), .results = calloc(most, sizeof(port))};
    writer self = {.program = program,
                   .all = all,
                   .in_bf16 = in_bf16,
                   .made = made,
                   .values = calloc(most, sizeof(hlo)),
                   .slots = calloc(most, sizeof(slot))};
    char *body = NULL;
    th_status status = made->arguments && made->results && self.values && self.slots
                           ? write_body(&self, &body, error)
                           : th_fail(error, TH_NO_MEMORY, "out of memory");
    if (status == TH_OK)
        status = wrap_body(&self, body, text, error);
    free(body);
    free(self.values);
    free(self.slots);
    return status;
}

void module_free(module *made)
{
    free(made->arguments);
    free(made->results);
}
