/* A call's arguments. */
#include "call.h"

#include <stdlib.h>

const json_t *argument(const json_t *node, const char *name)
{
    EACH(input, member(node, "inputs"))
    if (strcmp(text_of(input, "name"), name) == 0)
        return member(member(input, "arg"), "as_none") ? NULL : member(input, "arg");
    return NULL;
}

/* An argument is an object of one member, whose key says its kind. */
static const json_t *content_of(const json_t *given)
{
    return json_object_iter_value(json_object_iter((json_t *)given));
}

/* A number, "Infinity", or the name of a size. */
static double read_number(call *op, const json_t *given)
{
    while (json_is_object(given) && !member(given, "as_name"))
        given = content_of(given);
    if (json_is_string(given))
        return strtod(json_string_value(given), NULL);
    if (json_is_boolean(given) || json_is_number(given))
        return json_is_true(given) + json_number_value(given);
    const char *name = text_of(given, "as_name");
    const json_t *size = member(member(op->in->graph, "sym_int_values"), name);
    const double found =
        symbols_evaluate(&op->in->shared->sizes,
                         size ? size : member(member(op->in->graph, "sym_float_values"), name));
    if (isnan(found))
        refuse(op, "an argument depends on the values of the data");
    return isnan(found) ? 1 : found;
}

double number(call *op, const char *name, double fallback)
{
    const json_t *given = argument(op->node, name);
    if (member(given, "as_tensor"))
        refuse(op, "trainhost takes its `%s` only as a number", name);
    return given ? read_number(op, given) : fallback;
}

/* A slice's end may be the highest int64. */
static int64_t as_integer(double real)
{
    return (int64_t)fmin(fmax(real, INT32_MIN), INT32_MAX);
}

int64_t integer(call *op, const char *name, int64_t fallback)
{
    return as_integer(number(op, name, (double)fallback));
}

bool flag(call *op, const char *name, bool fallback)
{
    return number(op, name, fallback) != 0;
}

const char *text(const call *op, const char *name, const char *fallback)
{
    const char *given = text_of(argument(op->node, name), "as_string");
    return *given ? given : fallback;
}

int64_t axis_among(call *op, int64_t given, uint32_t rank)
{
    const int64_t axis = given < 0 ? given + (rank ? rank : 1) : given;
    if (axis == 0 || (axis > 0 && axis < rank))
        return axis;
    refuse(op, "its tensor has no axis %d", (int)given);
    return 0;
}

numbers number_list(call *op, const char *name)
{
    const json_t *given = argument(op->node, name), *items = content_of(given);
    numbers list = {0};
    if (given && !json_is_array(items))
        list.items[list.count++] = read_number(op, given);
    EACH(item, items)
    if (list.count < MOST_NUMBERS)
        list.items[list.count++] = read_number(op, item);
    for (uint32_t i = 0; i < list.count; i++)
        list.items[i] = fmin(fmax(list.items[i], INT32_MIN), INT32_MAX);
    return list;
}

int64_t list_item(call *op, const char *name, uint32_t index, int64_t fallback)
{
    const numbers list = number_list(op, name);
    return list.count ? (int64_t)list.items[index < list.count ? index : 0] : fallback;
}

static tensor *find_tensor(call *op, const json_t *given)
{
    tensor *found = block_find(op->in, tensor_name(given));
    return found ? found
                 : tensor_new(op->in->shared,
                              refuse(op, "it reads %.60s, which trainhost does not compute",
                                     tensor_name(given)));
}

th_value optional(call *op, const char *name)
{
    const json_t *given = argument(op->node, name);
    if (!given)
        return (th_value){0};
    if (!member(given, "as_tensor"))
        return th_constant(op->graph, read_number(op, given));
    const th_value found = tensor_read(find_tensor(op, given));
    return found.graph ? found : refuse(op, "its `%s` is a counter, or has no elements", name);
}

th_value operand(call *op, const char *name)
{
    const th_value found = optional(op, name);
    return found.graph ? found : refuse(op, "it lacks its `%s`", name);
}

size_t list_length(const call *op, const char *name)
{
    return json_array_size(content_of(argument(op->node, name)));
}

tensor *list_tensor(call *op, const char *name, size_t index)
{
    const json_t *item = json_array_get(content_of(argument(op->node, name)), index);
    return !item || member(item, "as_none") ? NULL : find_tensor(op, item);
}
