#include "graph/lora.h"

#define MOST_LISTED 16

/* The ways in which a model reads a variable. */
enum use {
    AS_WEIGHT = 1,
    AS_TRANSPOSED_WEIGHT = 2,
    OTHERWISE = 4
};

char *lora_name(const char *weight, const char *suffix)
{
    return text_format("%.*s%s", (int)(strlen(weight) - strlen(LORA_WEIGHT)), weight, suffix);
}

static enum use use_by(const th_node *node, uint32_t input)
{
    if (input == 1 && node->operation == TH_OP_LINEAR)
        return AS_WEIGHT;
    return input == 1 && node->operation == TH_OP_MATMUL ? AS_TRANSPOSED_WEIGHT : OTHERWISE;
}

/* Of each variable. The caller frees them. */
static unsigned *find_uses(const graph *plain)
{
    const variables *all = plain->variables;
    unsigned *uses = memory_new(all->list.count * sizeof *uses);
    for (size_t i = 0; i < plain->described.count; i++) {
        const th_node *node = &plain->described.items[i];
        for (uint32_t input = 0; input < node->input_count; input++) {
            const int64_t index = plain->tensor_variables.items[node->inputs[input]];
            if (index != NO_VARIABLE)
                uses[index] |= use_by(node, input);
        }
    }
    for (size_t i = 0; i < all->list.count; i++)
        if (all->list.items[i].role == ROLE_TIED)
            uses[all->list.items[i].tied_to] |= OTHERWISE;
    return uses;
}

typedef struct linear_layer {
    char *name;
    size_t weight;
    bool is_transposed;
} linear_layer;

typedef LIST(linear_layer) linear_layers;

/* A weight that also serves otherwise, as a tied embedding does, could not be merged. */
static linear_layers find_layers(const graph *plain, const lora_recipe *recipe)
{
    const variables *all = plain->variables;
    unsigned *uses = find_uses(plain);
    linear_layers found = {0};
    for (size_t i = 0; i < all->list.count; i++) {
        const variable *each = &all->list.items[i];
        if ((uses[i] == AS_WEIGHT || uses[i] == AS_TRANSPOSED_WEIGHT) && each->shape.rank == 2 &&
            text_ends_with(each->name, LORA_WEIGHT) && !text_list_has(&recipe->whole, each->name))
            *list_add(&found) =
                (linear_layer){lora_name(each->name, ""), i, uses[i] == AS_TRANSPOSED_WEIGHT};
    }
    free(uses);
    return found;
}

/* "h.*.attn" for "h.11.attn". */
static char *without_numbers(const char *name)
{
    buffer glob = {0};
    for (const char *at = name; *at; at++) {
        const size_t digits = at == name || at[-1] == '.' ? strspn(at, "0123456789") : 0;
        const bool is_number = digits && at[digits] == '.';
        buffer_add(&glob, is_number ? "*" : at, 1);
        at += is_number ? digits - 1 : 0;
    }
    return buffer_take(&glob);
}

static th_status refuse_glob(const char *glob, const linear_layers *layers,
                             const lora_recipe *recipe, th_error *error)
{
    text_list kinds = {0};
    buffer listed = {0};
    for (size_t i = 0; i < layers->count && kinds.count <= MOST_LISTED; i++) {
        char *kind = without_numbers(layers->items[i].name);
        if (text_list_has(&kinds, kind)) {
            free(kind);
            continue;
        }
        buffer_join(&listed, ", ", kinds.count < MOST_LISTED ? kind : "...");
        *list_add(&kinds) = kind;
    }
    th_error_set(error, "lora: \"%s\" matches no linear layer%s; there %s%s",
                 text_excerpt(glob).text,
                 recipe->whole.count ? " but perhaps a new one, which is trained whole" : "",
                 layers->count ? "are " : "is none", layers->count ? listed.data : "");
    text_list_free(&kinds);
    free(listed.data);
    return TH_INVALID;
}

static th_status check_globs(const linear_layers *layers, const lora_recipe *recipe,
                             th_error *error)
{
    for (size_t g = 0; g < recipe->layers.count; g++) {
        const text_list one = {recipe->layers.items + g, 1, 1};
        bool matched = false;
        for (size_t i = 0; i < layers->count; i++)
            matched |= variables_match(&one, layers->items[i].name);
        if (!matched)
            return refuse_glob(one.items[0], layers, recipe, error);
    }
    return TH_OK;
}

static void freeze_base(variables *all, const lora_recipe *recipe)
{
    for (variable *each = all->list.items; each < all->list.items + all->list.count; each++) {
        const bool is_tied = each->role == ROLE_TIED;
        each->in_base = is_tied ? all->list.items[each->tied_to].in_base
                                : !text_list_has(&recipe->whole, each->name);
        each->frozen |= each->in_base;
        if (each->in_base && !is_tied && each->role != TH_ROLE_COUNTER)
            all->base_floats += th_shape_count(&each->shape);
    }
}

static th_status add_matrix(variables *all, const char *layer, const char *suffix, th_shape shape,
                            th_initializer initializer, th_error *error)
{
    char *name = text_format("%s%s", layer, suffix);
    const bool is_taken = variables_find(all, name) >= 0;
    if (!is_taken) {
        const int64_t index = variables_add(all, name, TH_ROLE_PARAMETER, &shape, &initializer);
        all->list.items[index].is_adapter = true;
    }
    free(name);
    return is_taken ? th_fail(error, TH_INVALID, "lora: it has a %s%s already", layer, suffix)
                    : TH_OK;
}

/* As PEFT has it, A starts as any linear layer does, and B at zero. */
static th_status add_adapter(variables *all, const linear_layer *layer, int64_t rank,
                             th_error *error)
{
    variable *weight = &all->list.items[layer->weight];
    weight->adapter = (int64_t)all->list.count;
    weight->is_transposed = layer->is_transposed;
    const int64_t in = weight->shape.dims[!layer->is_transposed];
    const int64_t out = weight->shape.dims[layer->is_transposed];
    TH_TRY(add_matrix(all, layer->name, LORA_A, (th_shape){TH_FLOAT32, 2, {rank, in}},
                      th_init_fan_in(in), error));
    return add_matrix(all, layer->name, LORA_B, (th_shape){TH_FLOAT32, 2, {out, rank}},
                      th_init_constant(0), error);
}

th_status lora_attach(const graph *plain, const lora_recipe *recipe, th_error *error)
{
    variables *all = plain->variables;
    linear_layers layers = find_layers(plain, recipe);
    th_status status = check_globs(&layers, recipe, error);
    freeze_base(all, recipe);
    all->lora_scale = recipe->alpha / (double)recipe->rank;
    for (size_t i = 0; i < layers.count; i++) {
        if (status == TH_OK && variables_match(&recipe->layers, layers.items[i].name))
            status = add_adapter(all, &layers.items[i], recipe->rank, error);
        free(layers.items[i].name);
    }
    free(layers.items);
    return status;
}

th_value lora_adapt(graph *built, const th_node *node)
{
    const th_value y = graph_value(built, node->outputs[0]);
    const variable *weight =
        use_by(node, 1) == OTHERWISE ? NULL : graph_tensor_variable(built, node->inputs[1]);
    if (!weight || !weight->adapter)
        return y;
    const th_value a = graph_value(built, graph_variable_tensor(built, weight->adapter));
    const th_value b = graph_value(built, graph_variable_tensor(built, weight->adapter + 1));
    th_value x = graph_value(built, node->inputs[0]);
    if (weight->is_transposed && th_shape_of(x).rank > 3) /* which would pass for images */
        x = th_reshape(x, th_dim(x, 0), -1, th_last_dim(x));
    const th_value narrow = th_scale(th_binary(TH_OP_LINEAR, x, a), built->variables->lora_scale);
    return th_add(y, th_reshape_to(th_binary(TH_OP_LINEAR, narrow, b), th_shape_of(y)));
}

void lora_merge(const lora_factors *of, int64_t first, int64_t count, float *values)
{
    const int64_t width = of->is_transposed ? of->out : of->in;
    for (int64_t i = 0, row = first / width, column = first % width; i < count; i++) {
        const float *a = of->a + (of->is_transposed ? row : column);
        const float *b = of->b + (of->is_transposed ? column : row) * of->rank;
        double sum = 0;
        for (int64_t k = 0; k < of->rank; k++)
            sum += (double)b[k] * a[k * of->in];
        values[i] = (float)(values[i] + of->scale * sum);
        if (++column == width) {
            column = 0;
            row++;
        }
    }
}
