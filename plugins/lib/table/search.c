#include "dataset/location.h"
#include "dataset/shard_search.h"
#include "table.h"

#define PACKED(suffix) suffix ";" suffix ".gz;" suffix ".zst;" suffix ".bz2;" suffix ".xz;"
#define DELIMITED_SUFFIXES PACKED(".csv") PACKED(".tsv")
#define JSON_SUFFIXES PACKED(".jsonl") PACKED(".ndjson") PACKED(".json")
#define TABLE_SUFFIXES DELIMITED_SUFFIXES JSON_SUFFIXES ".parquet;.pq"

/* What lies beside tables, and describes them. */
#define OTHER_JSON                                                                                 \
    "index.json;dataset_info.json;dataset_infos.json;dataset_dict.json;state.json;"                \
    "metadata.json;config.json;tokenizer.json"

bool table_is_named(const char *name)
{
    return location_ends_with(name, TABLE_SUFFIXES) && !location_ends_with(name, OTHER_JSON);
}

th_status table_search(const th_dataset_context *context, bool (*is_wanted)(const char *name),
                       string_list *urls, th_error *error)
{
    split_picker picker = split_picker_new(context);
    const shard_search search = {
        .io = context->io, .is_shard = is_wanted, .picker = &picker, .takes_json = true};
    shard_list found = {0};
    th_status status = shard_search_run(&search, context->source, &found, error);
    *urls = found.urls;
    found.urls = (string_list){0};
    shard_list_free(&found);
    return status;
}
