/* Any file is read or refused, and so is any program in it. Checksums would hide the JSON from the
 * fuzzer, so an input that is no zip file has the members, apart by NULs, and is zipped here. */
#include "fuzz.h"
#include "graph/model_program.h"
#include "plugin/services.h"

#include <archive.h>
#include <archive_entry.h>

static size_t zip_members(const uint8_t *data, size_t bytes, void *zip, size_t room)
{
    static const char *const names[] = {
        "m/models/model.json", "m/data/weights/model_weights_config.json",
        "m/data/constants/model_constants_config.json", "m/data/weights/w"};
    struct archive *writer = archive_write_new();
    size_t used = 0;
    archive_write_set_format_zip(writer);
    archive_write_zip_set_compression_store(writer);
    REQUIRE(archive_write_open_memory(writer, zip, room, &used) == ARCHIVE_OK);
    for (size_t i = 0, at = 0; i < TH_COUNT(names) && at < bytes; i++) {
        const size_t length =
            i + 1 < TH_COUNT(names) ? strnlen((const char *)data + at, bytes - at) : bytes - at;
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, names[i]);
        archive_entry_set_filetype(entry, AE_IFREG);
        archive_entry_set_size(entry, (la_int64_t)length);
        archive_write_header(writer, entry);
        archive_write_data(writer, data + at, length);
        archive_entry_free(entry);
        at += length + 1;
    }
    archive_write_free(writer);
    return used;
}

static void describe(const th_model *table, const void *model)
{
    const model_recipe recipe = {.model = table,
                                 .loaded = model,
                                 .input_count = 1,
                                 .inputs = {{"input", {TH_FLOAT32, 3, {2, 2, 2}}}},
                                 .is_alone = true};
    variables all = {0};
    model_program made;
    th_error error;
    model_program_build(&recipe, TH_PROGRAM_TRAIN, 3, &all, &made, &error);
    model_program_free(&made);
    variables_free(&all);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    const th_model *table = trainhost_plugins()[0]->table;
    const size_t room = bytes + (1 << 15);
    void *zip = malloc(room), *model;
    th_model_file file = {
        .size = sizeof file, .host = &host_services, .data = data, .bytes = bytes};
    if (bytes && *data != 'P') {
        file.data = zip;
        file.bytes = zip_members(data, bytes, zip, room);
    }
    th_error error = {""};
    if (table->load(&file, &model, &(th_model_info){0}, &error) == TH_OK) {
        describe(table, model);
        table->unload(model);
    } else {
        REQUIRE(*error.message);
    }
    free(zip);
    return 0;
}
