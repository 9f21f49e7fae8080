/* Where a long text may be cut. The tokenizers in use all end a word before a space, or before the
 * punctuation after a letter, and look only a few characters around. Such a place is then tried:
 * the text around it must give the same words and ids whole as cut, which an added token or a space
 * that the tokenizer puts in front may prevent. */
#include "stages.h"

#define LEAST_REACH 128
#define MOST_STRIDE 4096

uint64_t tokenizer_reach(const tokenizer *self)
{
    return LEAST_REACH + 2 * self->added.indices.longest;
}

static bool is_likely(text_view text, uint64_t place)
{
    if (byte_continues(text.at[place]))
        return false;
    int32_t after = character_next(text, &(uint64_t){place});
    int32_t before = character_previous(text, &place);
    if (before < 0 || after < 0 || character_is_space(before))
        return false;
    if (after == ' ' || after == '\t' || after == '\n' || after == '\r')
        return true;
    return character_is_between(before, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NO) &&
           character_is_between(after, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
}

static th_status compare_sides(const tokenizer *self, text_view around, uint64_t place,
                               bool unifies, token_scratch *work, bool *agree, th_error *error)
{
    work->ids.bytes = 0;
    TH_TRY(encode_text(self, around, unifies, work, error));
    uint64_t whole = work->ids.bytes;
    TH_TRY(encode_text(self, view_between(around, 0, place), unifies, work, error));
    TH_TRY(encode_text(self, view_between(around, place, around.bytes), unifies, work, error));
    *agree =
        work->ids.bytes == 2 * whole && memcmp(work->ids.data, work->ids.data + whole, whole) == 0;
    return TH_OK;
}

/* From two starts, a character apart, lest a pattern that counts characters agree by chance. */
static th_status try_place(const tokenizer *self, text_view text, uint64_t place, bool unifies,
                           token_scratch *work, bool *is_safe, th_error *error)
{
    uint64_t reach = tokenizer_reach(self);
    uint64_t start = place - smaller(place, reach), end = place + reach;
    while (end > place && byte_continues(text.at[end]))
        end--;
    *is_safe = true;
    for (int try = 0; try < 2 && *is_safe && start < place; try++, start++) {
        while (start < place && byte_continues(text.at[start]))
            start++;
        th_status status = compare_sides(self, view_between(text, start, end), place - start,
                                         unifies, work, is_safe, error);
        if (status != TH_DAMAGED) /* what is not UTF-8 is refused wherever it is cut */
            TH_TRY(status);
    }
    return TH_OK;
}

th_status tokenizer_find_cut(const tokenizer *self, const token_input *input, uint64_t from,
                             token_list *work, uint64_t *cut, th_error *error)
{
    const text_view text = {(const uint8_t *)input->text, input->bytes};
    TH_TRY(token_list_prepare(work, error));
    work->scratch->marks_words = true;
    uint64_t stride = 1; /* grows, so that a text without any is not tried at every word */
    for (*cut = from ? from : 1; *cut + tokenizer_reach(self) < text.bytes; ++*cut) {
        if (!is_likely(text, *cut))
            continue;
        bool is_safe;
        TH_TRY(
            try_place(self, text, *cut, input->unifies_newlines, work->scratch, &is_safe, error));
        if (is_safe)
            return TH_OK;
        *cut += smaller(stride++ / 4, MOST_STRIDE);
    }
    *cut = 0;
    return TH_OK;
}
