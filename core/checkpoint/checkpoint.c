#include "checkpoint/checkpoint.h"

#include "base/checksum.h"
#include "base/machine.h"
#include "config/url.h"

/* state.json's first line holds the checksum of all that follows it. */
#define SEAL_FORMAT "{\"crc32c\": \"%08x\","
#define SEAL_BYTES (sizeof "{\"crc32c\": \"12345678\"," - 1)

#define FETCHES 2 /* the store may have no checksum of its own to show that a reply was damaged */

static bool is_sealed(const blob *content)
{
    if (content->object.bytes < SEAL_BYTES)
        return false;
    char seal[SEAL_BYTES + 1];
    snprintf(seal, sizeof seal, SEAL_FORMAT,
             checksum_crc32c(0, content->data + SEAL_BYTES, content->object.bytes - SEAL_BYTES));
    return memcmp(seal, content->data, SEAL_BYTES) == 0;
}

static th_status read_state(checkpoint *saved, storage *stores, th_error *error)
{
    char *url = url_join(saved->url, STATE_FILE);
    th_status status = TH_DAMAGED;
    for (int fetch = 0; fetch < FETCHES && status == TH_DAMAGED; fetch++) {
        blob content;
        status = storage_fetch(stores, url, MAX_JSON_BYTES, NULL, &content, error);
        if (status == TH_OK && !is_sealed(&content))
            status = th_fail(error, TH_DAMAGED, "%s: is damaged: its checksum does not match", url);
        if (status == TH_OK)
            status = layout_parse_json(&content, url, LORA_FORMAT_VERSION, &saved->state, error);
        free(content.data);
    }
    free(url);
    return status;
}

static const json_t *file_entry(const checkpoint *saved, const char *file)
{
    return json_object_get(json_object_get(saved->state, "files"), file);
}

static th_status find_checksum(const checkpoint *saved, const char *file, uint32_t *crc32c,
                               th_error *error)
{
    const char *digits = json_member_text(file_entry(saved, file), "crc32c");
    if (!digits)
        return th_fail(error, TH_DAMAGED, "%s: is damaged: its state lists no %s", saved->url,
                       file);
    *crc32c = (uint32_t)strtoul(digits, NULL, 16);
    return TH_OK;
}

static th_status read_tensors(checkpoint *saved, storage *stores, bool of_optimizer,
                              engine *resumed, th_error *error)
{
    const char *file = of_optimizer ? OPTIMIZER_FILE : MODEL_FILE;
    weights *into = of_optimizer ? &saved->optimizer : &saved->model;
    uint32_t crc32c = 0;
    TH_TRY(find_checksum(saved, file, &crc32c, error));
    char *url = url_join(saved->url, file);
    th_status status = weights_fetch(into, stores, url, &crc32c, error);
    free(url);
    return status == TH_OK ? weights_preload(into, resumed, of_optimizer, error) : status;
}

th_status checkpoint_fetch_model(const checkpoint *saved, storage *stores, blob *file,
                                 th_error *error)
{
    uint32_t crc32c = 0;
    TH_TRY(find_checksum(saved, MODEL_FILE, &crc32c, error));
    char *url = url_join(saved->url, MODEL_FILE);
    th_status status = storage_fetch(stores, url, machine_memory() / 2, &crc32c, file, error);
    free(url);
    return status;
}

th_status checkpoint_read(checkpoint *saved, storage *stores, const char *url, reading_depth depth,
                          th_error *error)
{
    *saved = (checkpoint){.url = text_copy(url)};
    char *name = url_name(url);
    checkpoint_name_parse(name, &saved->name);
    free(name);
    TH_TRY(read_state(saved, stores, error));
    if (depth.has_model)
        TH_TRY(read_tensors(saved, stores, false, depth.resumed, error));
    if (depth.resumed && file_entry(saved, OPTIMIZER_FILE))
        TH_TRY(read_tensors(saved, stores, true, depth.resumed, error));
    return TH_OK;
}

void checkpoint_close(checkpoint *saved)
{
    weights_close(&saved->model);
    weights_close(&saved->optimizer);
    json_decref(saved->state);
    free(saved->url);
    *saved = (checkpoint){0};
}

th_status checkpoint_write_tensors(storage *stores, const char *url, const char *file,
                                   const void *data, uint64_t bytes, json_t *state, th_error *error)
{
    if (!json_object_get(state, "files"))
        json_object_set_new(state, "files", json_object());
    json_object_set_new(json_object_get(state, "files"), file,
                        json_pack("{sI so}", "bytes", (json_int_t)bytes, "crc32c",
                                  json_sprintf("%08x", checksum_crc32c(0, data, bytes))));
    char *file_url = url_join(url, file);
    th_status status = storage_put(stores, file_url, data, bytes, TH_WRITE_ALWAYS, NULL, error);
    free(file_url);
    return status;
}

th_status checkpoint_write_state(storage *stores, const char *url, const json_t *state,
                                 th_error *error)
{
    char *open = json_take_text(json_incref((json_t *)state), JSON_INDENT(1));
    const char *members = open + 1; /* past the '{' */
    char *sealed =
        text_format(SEAL_FORMAT "%s", checksum_crc32c(0, members, strlen(members)), members);
    free(open);
    return layout_write_text(stores, url, STATE_FILE, sealed, TH_WRITE_ALWAYS, NULL, error);
}

th_status checkpoint_remove(storage *stores, const char *url, th_error *error)
{
    TH_TRY(layout_remove(stores, url, STATE_FILE, error));
    TH_TRY(layout_remove(stores, url, OPTIMIZER_FILE, error));
    return layout_remove(stores, url, MODEL_FILE, error);
}
