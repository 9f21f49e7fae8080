/* A tokenizer.json, and then a text. */
#include "tokenizer/tokenizer.h"
#include "harness.h"

#define MOST_IDS 40

static void check(const tokenizer *opened, const token_input *input)
{
    token_list list = {0};
    byte_buffer text = {0};
    th_error error;
    if (tokenizer_encode(opened, input, &list, &error) == TH_OK) {
        REQUIRE(!input->most || list.count <= input->most);
        REQUIRE(tokenizer_pad(opened, &list, MOST_IDS, &error) == TH_OK);
        for (int64_t i = 0; i < list.count; i++)
            REQUIRE(list.ids[i] >= 0 && list.ids[i] < tokenizer_about(opened)->size);
        REQUIRE(tokenizer_decode(opened, list.ids, list.count, input->pair, &text, &error) ==
                TH_OK);
        REQUIRE(tokenizer_valid_bytes((const char *)text.data, text.bytes) == text.bytes);
    }
    token_list_free(&list);
    free(text.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    tokenizer *opened;
    const char *text = memmem(data, bytes, "\n--\n", 4);
    if (!text || tokenizer_open(fuzz_objects(data, bytes), "tokenizer.json", &opened,
                                &(th_error){""}) != TH_OK)
        return 0;
    uint64_t left = (const char *)data + bytes - text;
    check(opened, &(token_input){.text = text, .bytes = left, .unifies_newlines = true});
    check(opened,
          &(token_input){text, left / 2, text + left / 2, left - left / 2, .most = MOST_IDS});
    tokenizer_close(opened);
    return 0;
}
