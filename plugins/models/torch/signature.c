#include "signature.h"

#include <ctype.h>
#include <inttypes.h>

static th_value declare(th_scope root, const stored_tensor *stored)
{
    const th_shape counter = {TH_INT64, 0, {0}};
    const th_initializer unused = th_init_constant(0);
    if (tensor_is_counter(stored))
        return root.graph->variable(root, stored->name, TH_ROLE_COUNTER, &counter, &unused);
    return root.graph->variable(root, stored->name,
                                stored->is_trained ? TH_ROLE_PARAMETER : TH_ROLE_BUFFER,
                                &stored->shape, &unused);
}

/* All of it, read or not, so that the weights load back with strict=True. */
static void declare_state(const package *file, th_scope root, const th_model_context *context)
{
    for (const stored_tensor *each = file->weights.items;
         each < file->weights.items + file->weights.count; each++) {
        if (each->tied_to && !tensor_is_counter(each)) {
            context->tie(context, each->name, each->tied_to->name);
            continue;
        }
        declare(root, each);
        context->first_values(context, each->name,
                              tensor_is_counter(each) ? (const void *)&each->count : each->values);
    }
}

/* Integers, such as tables of indices, are constants, so that what follows from them is folded. */
static void bind_stored(call *op, const char *name, const stored_tensor *stored, bool is_state,
                        th_scope root)
{
    tensor *made = tensor_new(op->in->shared, (th_value){0});
    made->stored_name = stored->name;
    made->is_counter = tensor_is_counter(stored);
    if (made->is_counter || th_shape_count(&stored->shape) == 0)
        made->value = (th_value){0};
    else if (is_state && !dtype_is_integer(stored->dtype))
        made->value = declare(root, stored->tied_to ? stored->tied_to : stored);
    else
        made->value = op->graph->constant(op->graph, &stored->shape, stored->values);
    block_bind(op->in, name, made);
}

static void print_sizes(const json_t *sizes, char *printed, size_t bytes)
{
    size_t at = 0;
    EACH(size, sizes)
    if (at < bytes && member(size, "as_int"))
        at += (size_t)snprintf(printed + at, bytes - at, "%s%" PRId64, at ? ", " : "",
                               integer_of(size, "as_int"));
    else if (at < bytes)
        at += (size_t)snprintf(printed + at, bytes - at, "%s", at ? ", any" : "batch");
}

static void bind_data(call *op, const char *name, th_value given)
{
    const json_t *sizes = member(member(member(op->in->graph, "tensor_values"), name), "sizes");
    const th_shape shape = th_shape_of(given);
    bool fits = json_array_size(sizes) == shape.rank;
    if (!member(json_array_get(sizes, 0), "as_expr"))
        refuse(op,
               "its input %.60s was exported for one batch size. With a batch x of two samples, "
               "export it for any with: " ONE_PROGRAM_ADVICE,
               name);
    for (uint32_t axis = 0; axis < shape.rank && fits; axis++)
        fits = symbols_solve(&op->in->shared->sizes, json_array_get(sizes, axis), shape.dims[axis]);
    char printed[160] = "";
    print_sizes(sizes, printed, sizeof printed);
    if (!fits)
        refuse(op,
               "its input %.60s was exported as [%s]; export it with samples of the data's shape, "
               "or resize those",
               name, printed);
    if (dtype_is_integer(recorded_dtype(op, name)) && shape.type != TH_INT64)
        refuse(op, "its input %.60s was exported as integers, but the data gives floats", name);
    if (!dtype_is_integer(recorded_dtype(op, name)))
        given = th_reshape_to(given, shape); /* which makes floats */
    block_bind(op->in, name, tensor_new(op->in->shared, given));
}

/* Outside its range the module's Python may have gone another way. PyTorch starts every range at 2.
 */
static void check_ranges(call *op, const exported_program *program)
{
    const symbols *sizes = &op->in->shared->sizes;
    for (const struct symbol *each = sizes->known; each < sizes->known + sizes->count; each++) {
        const json_t *range = member(member(program->json, "range_constraints"), each->name);
        const int64_t lowest = integer_of(range, "min_val"), highest = integer_of(range, "max_val");
        if (lowest > 2 && each->value < (double)lowest)
            refuse(op, "it was exported for a size of at least %" PRId64 ", and gets %g", lowest,
                   each->value);
        if (highest && each->value > (double)highest)
            refuse(op, "it was exported for a size of at most %" PRId64 ", and gets %g", highest,
                   each->value);
    }
}

void signature_bind_inputs(block *in, const package *file, const exported_program *program,
                           th_scope root, const th_model_context *context)
{
    call op = {.in = in, .graph = root.graph};
    uint32_t inputs = 0;
    declare_state(file, root, context);
    EACH(spec, program->input_specs)
    {
        const char *kind = json_object_iter_key(json_object_iter((json_t *)spec));
        const json_t *about = member(spec, kind);
        const char *name = tensor_name(member(about, "arg"));
        char key[64];
        snprintf(key, sizeof key, "%s_name", kind ? kind : "");
        const stored_tensor *state = tensor_find(&file->weights, text_of(about, key));
        const stored_tensor *stored =
            state ? state : tensor_find(&program->constants, text_of(about, key));
        if (stored)
            bind_stored(&op, name, stored, state != NULL, root);
        else if (*name && member(spec, "user_input"))
            bind_data(&op, name, context->input(context, inputs++));
    }
    check_ranges(&op, program);
}

/* The keys of the dict or the ModelOutput that the module returns, if it is flat. The caller
 * releases them. */
static json_t *output_keys(const exported_program *program, size_t count)
{
    const json_t *top =
        json_array_get(member(member(program->json, "graph_module"), "module_call_graph"), 0);
    json_t *tree = json_loads(text_of(member(top, "signature"), "out_spec"), 0, NULL);
    json_t *keys = json_loads(text_of(json_array_get(tree, 1), "context"), 0, NULL);
    json_decref(tree);
    if (json_array_size(keys) == count)
        return keys;
    json_decref(keys);
    return NULL;
}

static const char *user_output(const json_t *spec)
{
    return tensor_name(member(member(spec, "user_output"), "arg"));
}

/* A functional program returns its buffers' next values. A batch norm has made its own. */
static void check_mutation(call *op, const json_t *spec)
{
    const json_t *about =
        member(spec, member(spec, "buffer_mutation") ? "buffer_mutation" : "parameter_mutation");
    const tensor *next = about ? block_find(op->in, tensor_name(member(about, "arg"))) : NULL;
    if (next && !next->is_counter)
        refuse(op, "it changes %.200s%.200s, and only a batch norm may change a buffer",
               text_of(about, "buffer_name"), text_of(about, "parameter_name"));
}

static bool is_plain_name(const char *name)
{
    size_t length = 0;
    while (name && (isalnum((unsigned char)name[length]) || name[length] == '_'))
        length++;
    return length && length < 60 && !name[length];
}

th_value signature_give_outputs(block *in, const exported_program *program,
                                const th_model_context *context)
{
    call op = {.in = in, .graph = in->shared->graph};
    size_t count = 0, index = 0;
    EACH(spec, program->output_specs)
    count += member(spec, "user_output") != NULL;
    json_t *keys = output_keys(program, count);
    th_value first = {0};
    EACH(spec, program->output_specs)
    {
        check_mutation(&op, spec);
        const char *key = json_string_value(json_array_get(keys, index));
        char numbered[32];
        snprintf(numbered, sizeof numbered, "output_%zu", index);
        index += member(spec, "user_output") != NULL;
        if (!*user_output(spec))
            continue;
        tensor *found = block_find(in, user_output(spec));
        const th_value value =
            found && found->value.graph
                ? tensor_read(found)
                : refuse(&op, "trainhost does not compute its output %.60s", user_output(spec));
        if (is_plain_name(key) || first.graph)
            context->output(context, is_plain_name(key) ? key : numbered, value);
        first = first.graph ? first : value;
    }
    json_decref(keys);
    return first.graph ? first : refuse(&op, "it returns no tensor");
}

int64_t signature_classes(const exported_program *program)
{
    EACH(spec, program->output_specs)
    {
        const json_t *sizes =
            member(member(member(program->graph, "tensor_values"), user_output(spec)), "sizes");
        if (*user_output(spec))
            return integer_of(json_array_get(sizes, json_array_size(sizes) == 3 ? 2 : 1), "as_int");
    }
    return 0;
}
