/* Gives tensors their values, and moves them between layouts and places. */
#include "../operations/operations.h"

const th_shape *builder_shape(const builder *b, int32_t tensor)
{
    return &b->plan->program->tensors[tensor].shape;
}

extent builder_extent(const builder *b, int32_t tensor)
{
    const th_shape *shape = builder_shape(b, tensor);
    return shape->rank < 2 ? (extent){1, th_shape_count(shape), 1, 1} : extent_of(shape);
}

value_id builder_temporary(builder *b, int64_t floats)
{
    return plan_add_value(b->plan, (value){.place = TH_PLACE_TEMPORARY, .floats = floats});
}

int64_t builder_pieces(const builder *b, int64_t rows)
{
    const int64_t batch = b->plan->program->samples;
    if (b->tokens && rows % b->tokens == 0)
        return b->tokens;
    return batch >= b->machine->threads && rows % batch == 0 ? batch : rows;
}

int64_t builder_rows(const builder *b, int32_t tensor)
{
    const th_shape *shape = builder_shape(b, tensor);
    return shape->rank > 2 && extent_of_rows(shape).batch == b->tokens
               ? b->tokens
               : builder_extent(b, tensor).batch;
}

value_id builder_sums(builder *b, int64_t doubles)
{
    return builder_temporary(b, round_up(2 * doubles, LINE_FLOATS));
}

step_id builder_emit(builder *b, const step *emitted)
{
    step owned = *emitted;
    owned.owner = b->node;
    return plan_add_step(b->plan, &owned);
}

step *step_writing(const builder *b, value_id written)
{
    for (step *at = b->plan->steps + b->plan->step_count - 1; at > b->plan->steps; at--)
        for (int i = 0; i < MAX_STEP_OPERANDS; i++)
            if (at->operands[i].value == written && operand_is_written(at->operands[i]))
                return at;
    return b->plan->steps;
}

static value_id temporary_for(builder *b, int32_t tensor, layout kind)
{
    extent size = builder_extent(b, tensor);
    int64_t channels = kind == PIXELS ? builder_padded(b, size.channels) : size.channels;
    return builder_temporary(b, size.batch * size.height * size.width * channels);
}

static value_id own_place(builder *b, int32_t tensor)
{
    const th_tensor *described = &b->plan->program->tensors[tensor];
    return plan_add_value(b->plan, (value){.place = described->place,
                                           .at = described->at,
                                           .constant = described->values,
                                           .floats = th_shape_bytes(&described->shape) / 4});
}

value_id builder_input(builder *b, int32_t tensor, layout wanted)
{
    tensor_record *record = &b->tensors[tensor];
    if (!record->values[record->layout])
        record->values[PLAIN] = own_place(b, tensor);
    if (!record->values[wanted]) {
        record->values[wanted] = temporary_for(b, tensor, wanted);
        emit_move(b, tensor, record->layout, record->values[record->layout], wanted,
                  record->values[wanted]);
    }
    return record->values[wanted];
}

void builder_define(builder *b, int32_t tensor, layout given, value_id holder)
{
    b->tensors[tensor].layout = given;
    b->tensors[tensor].values[given] = holder;
}

value_id builder_output(builder *b, int32_t tensor, layout given)
{
    if (tensor == TH_NO_TENSOR)
        return 0;
    value_id holder = given == PLAIN ? own_place(b, tensor) : temporary_for(b, tensor, given);
    builder_define(b, tensor, given, holder);
    return holder;
}

value_id builder_fresh_output(builder *b, int32_t tensor, layout given)
{
    if (tensor == TH_NO_TENSOR || b->plan->program->tensors[tensor].place != TH_PLACE_GRADIENT)
        return builder_output(b, tensor, given);
    builder_define(b, tensor, given, temporary_for(b, tensor, given));
    return b->tensors[tensor].values[given];
}

step builder_plain_step(builder *b, const th_node *node, void (*run)(const frame *at))
{
    step made = {.run = run, .node = node, .samples = builder_shape(b, node->inputs[0])->dims[0]};
    made.operands[0] = (operand){READ_SLICE, builder_input(b, node->inputs[0], PLAIN)};
    made.operands[1] = (operand){WRITE_SLICE, builder_fresh_output(b, node->outputs[0], PLAIN)};
    return made;
}

void builder_emit_fusable(builder *b, const step *emitted, int32_t tensor)
{
    b->tensors[tensor].step = builder_emit(b, emitted);
}

step *builder_fusable_step(const builder *b, int32_t tensor)
{
    const tensor_record *record = &b->tensors[tensor];
    step *writer = &b->plan->steps[record->step];
    bool is_private =
        record->readers == 1 && b->plan->program->tensors[tensor].place == TH_PLACE_TEMPORARY;
    return record->step && is_private && !writer->relu ? writer : NULL;
}

bool builder_is_private(const builder *b, int32_t tensor)
{
    const tensor_record *record = &b->tensors[tensor];
    return record->readers == 1 && b->plan->program->tensors[tensor].place == TH_PLACE_TEMPORARY &&
           (!record->node || !is_reshape(record->node->operation) ||
            builder_is_private(b, record->node->inputs[0]));
}

void builder_fuse(builder *b, int32_t tensor, int32_t result)
{
    const tensor_record *record = &b->tensors[tensor];
    builder_define(b, result, record->layout, record->values[record->layout]);
    b->tensors[result].step = record->step;
}

void builder_store(builder *b, int32_t tensor)
{
    const tensor_record *record = &b->tensors[tensor];
    const th_tensor *described = &b->plan->program->tensors[tensor];
    value_id holder = record->values[record->layout];
    const value *held = &b->plan->values[holder];
    if (described->place != TH_PLACE_TEMPORARY &&
        (held->place != described->place || held->at != described->at))
        emit_move(b, tensor, record->layout, holder, PLAIN, own_place(b, tensor));
}
