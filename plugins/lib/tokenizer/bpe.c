/* Byte-pair encoding: a word starts as its characters, and the neighbours of the lowest rank merge
 * until none can. A queue keeps that at n log n for a long word. */
#include "stages.h"

#define MOST_WORD_BYTES (64 << 20)
#define MERGED (-1)

typedef struct bpe_merge {
    int32_t left, right;
    int32_t rank; /* from 1; 0 in an empty slot */
    int32_t result;
} merge;

typedef struct symbol {
    int32_t id; /* or MERGED into the one before */
    int32_t previous, next;
} symbol;

static merge *find_merge(const bpe *self, int32_t left, int32_t right)
{
    uint64_t hash = ((uint64_t)left << 32 | (uint32_t)right) * UINT64_C(0x9E3779B97F4A7C15);
    for (uint64_t slot = hash >> 36;; slot++) {
        merge *one = &self->merges[slot & (self->slot_count - 1)];
        if (!one->rank || (one->left == left && one->right == right))
            return one;
    }
}

/* A binary heap of rank << 32 | place, with the lowest first. */
typedef struct queue {
    uint64_t *items;
    int64_t count;
} queue;

static void queue_add(queue *all, uint64_t item)
{
    int64_t at = all->count++;
    for (; at > 0 && all->items[(at - 1) / 2] > item; at = (at - 1) / 2)
        all->items[at] = all->items[(at - 1) / 2];
    all->items[at] = item;
}

static uint64_t queue_take(queue *all)
{
    uint64_t lowest = all->items[0], last = all->items[--all->count];
    int64_t at = 0;
    for (int64_t child = 1; child < all->count; at = child, child = 2 * at + 1) {
        child += child + 1 < all->count && all->items[child + 1] < all->items[child];
        if (all->items[child] >= last)
            break;
        all->items[at] = all->items[child];
    }
    all->items[at] = last;
    return lowest;
}

/* The merge of the symbol at `place` with the next, or NULL. */
static const merge *merge_at(const bpe *self, const symbol *symbols, int32_t place)
{
    if (place < 0 || symbols[place].id == MERGED || symbols[place].next < 0)
        return NULL;
    const merge *one = find_merge(self, symbols[place].id, symbols[symbols[place].next].id);
    return one->rank ? one : NULL;
}

static void offer(const bpe *self, const symbol *symbols, int32_t place, queue *waiting)
{
    const merge *one = merge_at(self, symbols, place);
    if (one)
        queue_add(waiting, (uint64_t)one->rank << 32 | (uint32_t)place);
}

static void merge_all(const bpe *self, symbol *symbols, int32_t count, queue waiting)
{
    for (int32_t place = 0; place < count; place++)
        offer(self, symbols, place, &waiting);
    while (waiting.count > 0) {
        uint64_t item = queue_take(&waiting);
        int32_t place = (int32_t)(item & INT32_MAX);
        const merge *one = merge_at(self, symbols, place);
        if (!one || (uint64_t)one->rank != item >> 32) /* a side has merged since */
            continue;
        symbol *left = &symbols[place], *right = &symbols[left->next];
        *left = (symbol){one->result, left->previous, right->next};
        right->id = MERGED;
        if (left->next >= 0)
            symbols[left->next].previous = place;
        offer(self, symbols, left->previous, &waiting);
        offer(self, symbols, place, &waiting);
    }
}

/* A character without a token is dropped, unless there is one for the unknown. */
static int32_t spell(const tokenizer *self, text_view word, symbol *symbols)
{
    int32_t count = 0;
    bool after_unknown = false;
    for (uint64_t start = 0, end = 0; start < word.bytes; start = end) {
        uint32_t character = (uint32_t)character_next(word, &end);
        int32_t id = character < BYTE_CHARACTERS_END
                         ? self->bpe.of_character[character]
                         : token_map_get(&self->vocabulary, view_between(word, start, end));
        bool is_unknown = id < 0;
        if (is_unknown && !(after_unknown && self->bpe.fuses_unknown))
            id = self->unknown;
        after_unknown = is_unknown;
        if (id >= 0) {
            symbols[count] = (symbol){id, count - 1, count + 1};
            count++;
        }
    }
    if (count)
        symbols[count - 1].next = -1;
    return count;
}

static th_status encode_by_merges(const tokenizer *self, text_view word, token_scratch *work,
                                  th_error *error)
{
    if (word.bytes > MOST_WORD_BYTES)
        return th_fail(error, TH_FAILED, "has a word of over %s bytes",
                       grouped(MOST_WORD_BYTES / 2).text);
    TH_TRY(bytes_resize(&work->symbols, word.bytes * sizeof(symbol), error));
    TH_TRY(bytes_resize(&work->queue, 2 * word.bytes * sizeof(uint64_t), error));
    symbol *symbols = (symbol *)work->symbols.data;
    int32_t count = spell(self, word, symbols);
    merge_all(&self->bpe, symbols, count, (queue){(uint64_t *)work->queue.data, 0});
    for (int32_t place = count ? 0 : -1; place >= 0; place = symbols[place].next)
        TH_TRY(scratch_add_id(work, symbols[place].id, error));
    return TH_OK;
}

th_status bpe_encode(const tokenizer *self, text_view word, token_scratch *work, th_error *error)
{
    int32_t id = token_map_get(&self->vocabulary, word);
    return id >= 0 && self->bpe.is_whole[id] ? scratch_add_id(work, id, error)
                                             : encode_by_merges(self, word, work, error);
}

/* "a b" in early files, and ["a", "b"] since. */
static void read_sides(const json_t *entry, text_view sides[2])
{
    for (size_t i = 0; i < 2; i++)
        sides[i] = view_of(json_string_value(json_array_get(entry, i)));
    const char *text = json_string_value(entry), *space = text ? strchr(text, ' ') : NULL;
    if (space) {
        sides[0] = (text_view){(const uint8_t *)text, space - text};
        sides[1] = view_of(space + 1);
    }
}

static th_status read_merges(tokenizer *self, const json_t *list, byte_buffer *joined,
                             th_error *error)
{
    bpe *model = &self->bpe;
    if (!json_is_array(list))
        return th_fail(error, TH_DAMAGED, "has a BPE model without merges");
    for (model->slot_count = 2; model->slot_count < 2 * json_array_size(list);)
        model->slot_count *= 2;
    if (!(model->merges = calloc(model->slot_count, sizeof(merge))))
        return fail_memory(error);
    for (size_t i = 0; i < json_array_size(list); i++) {
        text_view sides[2];
        read_sides(json_array_get(list, i), sides);
        TH_TRY(bytes_assign(joined, sides[0].at, sides[0].bytes, error));
        TH_TRY(bytes_append(joined, sides[1].at, sides[1].bytes, error));
        const merge one = {token_map_get(&self->vocabulary, sides[0]),
                           token_map_get(&self->vocabulary, sides[1]), (int32_t)i + 1,
                           token_map_get(&self->vocabulary, view_of_buffer(joined))};
        if (one.left < 0 || one.right < 0 || one.result < 0)
            return th_fail(error, TH_DAMAGED,
                           "has a merge, number %d, of what is not in its vocabulary", one.rank);
        *find_merge(model, one.left, one.right) = one;
    }
    return TH_OK;
}

/* Most words of a text are one token, and then need no merging. */
static th_status find_whole_words(tokenizer *self, bool ignores_merges, token_scratch *work,
                                  th_error *error)
{
    const token_map *all = &self->vocabulary;
    if (!(self->bpe.is_whole = calloc(self->facts.size, sizeof(bool))))
        return fail_memory(error);
    for (const token_entry *each = all->slots; each < all->slots + all->slot_count; each++) {
        work->ids.bytes = 0;
        if (each->bytes && !ignores_merges)
            TH_TRY(encode_by_merges(self, token_map_text(all, each), work, error));
        if (each->bytes)
            self->bpe.is_whole[each->value] =
                ignores_merges ||
                (work->ids.bytes == sizeof(int32_t) && *(int32_t *)work->ids.data == each->value);
    }
    return TH_OK;
}

static const char *lacking_feature(const json_t *model)
{
    if (json_flag_of(model, "byte_fallback", false))
        return "BPE with byte_fallback (SentencePiece's)";
    if (json_number_value(json_object_get(model, "dropout")) > 0)
        return "BPE with dropout";
    if (view_of(json_text_of(model, "continuing_subword_prefix")).bytes)
        return "BPE with continuing_subword_prefix";
    return view_of(json_text_of(model, "end_of_word_suffix")).bytes ? "BPE with end_of_word_suffix"
                                                                    : NULL;
}

th_status bpe_read(tokenizer *self, const json_t *model, th_error *error)
{
    if (lacking_feature(model))
        return stage_refuse("model", lacking_feature(model), error);
    self->bpe.fuses_unknown = json_flag_of(model, "fuse_unk", false);
    for (int32_t character = 0; character < BYTE_CHARACTERS_END; character++) {
        uint8_t text[4];
        self->bpe.of_character[character] = token_map_get(
            &self->vocabulary, (text_view){text, utf8proc_encode_char(character, text)});
    }
    token_scratch work = {0};
    th_status status = read_merges(self, json_object_get(model, "merges"), &work.piece, error);
    if (status == TH_OK)
        status = find_whole_words(self, json_flag_of(model, "ignore_merges", false), &work, error);
    scratch_free(&work);
    return status;
}

void bpe_free(bpe *self)
{
    free(self->merges);
    free(self->is_whole);
}
