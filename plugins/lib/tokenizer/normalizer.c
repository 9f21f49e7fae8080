#include "stages.h"

#define NFD (UTF8PROC_STABLE | UTF8PROC_DECOMPOSE)
#define NFC (UTF8PROC_STABLE | UTF8PROC_COMPOSE)

static int clean(int32_t character, int32_t *into)
{
    bool is_kept_control = character == '\t' || character == '\n' || character == '\r';
    *into = character_is_space(character) ? ' ' : character;
    return is_kept_control ||
           !(character == 0xFFFD ||
             character_is_between(character, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO));
}

static int space_ideographs(int32_t character, int32_t *into)
{
    /* As `tokenizers` has them, with its gap from U+2B820. */
    static const int32_t blocks[][2] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                        {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                        {0x2F800, 0x2FA1F}};
    for (size_t i = 0; i < TH_COUNT(blocks) && character >= blocks[i][0]; i++)
        if (character <= blocks[i][1]) {
            into[0] = into[2] = ' ';
            into[1] = character;
            return 3;
        }
    *into = character;
    return 1;
}

static int drop_accents(int32_t character, int32_t *into)
{
    *into = character;
    return utf8proc_category(character) != UTF8PROC_CATEGORY_MN;
}

static int drop_marks(int32_t character, int32_t *into)
{
    *into = character;
    return !character_is_between(character, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME);
}

/* Only the capital I with a dot becomes two characters. */
static int lower(int32_t character, int32_t *into)
{
    into[0] = character == 0x130 ? 'i' : utf8proc_tolower(character);
    into[1] = 0x307;
    return character == 0x130 ? 2 : 1;
}

static th_status add_step(normalizer *self, character_rule rule, int form, th_error *error)
{
    if (self->count == MOST_STEPS)
        return th_fail(error, TH_UNSUPPORTED, "has a normalizer of over %d steps", MOST_STEPS);
    struct normalizer_step *step = &self->steps[self->count++];
    *step = (struct normalizer_step){.rule = rule, .form = form};
    for (int32_t character = 0, made[3]; rule && character < 0x80; character++)
        step->of_ascii[character] = rule(character, made) == 1 && *made < 0x80 ? (int8_t)*made : -1;
    return TH_OK;
}

static th_status read_bert(normalizer *self, const json_t *part, th_error *error)
{
    bool lowers = json_flag_of(part, "lowercase", true);
    if (json_flag_of(part, "clean_text", true))
        TH_TRY(add_step(self, clean, 0, error));
    if (json_flag_of(part, "handle_chinese_chars", true))
        TH_TRY(add_step(self, space_ideographs, 0, error));
    if (json_flag_of(part, "strip_accents", lowers)) {
        TH_TRY(add_step(self, NULL, NFD, error));
        TH_TRY(add_step(self, drop_accents, 0, error));
    }
    return lowers ? add_step(self, lower, 0, error) : TH_OK;
}

static th_status read_one(void *self, const json_t *part, th_error *error)
{
    static const struct {
        const char *type;
        character_rule rule;
        int form;
    } kinds[] = {{"NFC", NULL, NFC},
                 {"NFD", NULL, NFD},
                 {"NFKC", NULL, NFC | UTF8PROC_COMPAT},
                 {"NFKD", NULL, NFD | UTF8PROC_COMPAT},
                 {"Lowercase", lower, 0},
                 {"StripAccents", drop_marks, 0}};
    for (size_t i = 0; i < TH_COUNT(kinds); i++)
        if (json_is_kind(part, kinds[i].type))
            return add_step(self, kinds[i].rule, kinds[i].form, error);
    if (json_is_kind(part, "BertNormalizer"))
        return read_bert(self, part, error);
    return stage_refuse("normalizer", json_text_of(part, "type"), error);
}

th_status normalizer_read(normalizer *self, const json_t *part, th_error *error)
{
    return stage_read_each(part, "normalizers", read_one, self, error);
}

static th_status apply_rule(const struct normalizer_step *step, text_view text, byte_buffer *into,
                            th_error *error)
{
    enum {
        MOST_GROWTH = 2
    }; /* an ideograph's three bytes become five */
    TH_TRY(bytes_resize(into, text.bytes * MOST_GROWTH, error));
    uint8_t *next = into->data;
    for (uint64_t at = 0; at < text.bytes;) {
        if (text.at[at] < 0x80 && step->of_ascii[text.at[at]] >= 0) {
            *next++ = step->of_ascii[text.at[at++]];
            continue;
        }
        int32_t made[3];
        int count = step->rule(character_next(text, &at), made);
        for (int i = 0; i < count; i++)
            next += utf8proc_encode_char(made[i], next);
    }
    return bytes_resize(into, next - into->data, error);
}

static th_status add_in_form(utf8proc_option_t form, text_view text, byte_buffer *into,
                             th_error *error)
{
    uint8_t *made;
    utf8proc_ssize_t bytes = utf8proc_map(text.at, (utf8proc_ssize_t)text.bytes, &made, form);
    if (bytes < 0)
        return fail_memory(error);
    th_status status = bytes_append(into, made, bytes, error);
    free(made);
    return status;
}

/* No form changes ASCII, and that combines only with what follows it. So utf8proc, which is slow,
 * gets just the stretches of other characters, each with the one before it. */
static th_status apply_form(utf8proc_option_t form, text_view text, byte_buffer *into,
                            th_error *error)
{
    TH_TRY(bytes_resize(into, 0, error));
    for (uint64_t done = 0, end; done < text.bytes; done = end) {
        uint64_t start = done;
        while (start < text.bytes && text.at[start] < 0x80)
            start++;
        for (end = start; end < text.bytes && text.at[end] >= 0x80;)
            end++;
        start -= start > done;
        TH_TRY(bytes_append(into, text.at + done, start - done, error));
        TH_TRY(add_in_form(form, view_between(text, start, end), into, error));
    }
    return TH_OK;
}

th_status normalizer_apply(const normalizer *self, text_view *text, token_scratch *work,
                           th_error *error)
{
    for (int i = 0; i < self->count; i++) {
        const struct normalizer_step *step = &self->steps[i];
        byte_buffer *into = &work->normalized[i % 2];
        TH_TRY(step->rule ? apply_rule(step, *text, into, error)
                          : apply_form(step->form, *text, into, error));
        *text = view_of_buffer(into);
    }
    return TH_OK;
}
