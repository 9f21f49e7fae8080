#include "train/job_tokenizer.h"

#include "config/url.h"
#include "plugin/defaults.h"
#include "storage/io.h"

const char *job_tokenizer_url(const job *work)
{
    const options *train = work->config.train.dataset.options;
    const char *own = options_text(train, TOKENIZER_KEY);
    return own ? own : settings_implied(train->owner, "train", TOKENIZER_KEY);
}

th_status job_tokenizer_open(job_tokenizer *words, const job *work, th_error *error)
{
    *words = (job_tokenizer){0};
    const char *named = job_tokenizer_url(work);
    if (!named)
        return th_fail(error, TH_INVALID,
                       "%s: has no tokenizer; it needs [model] from, or [train] " TOKENIZER_KEY,
                       work->config.run->owner->source);
    const plugin *lender;
    TH_TRY(registry_load(work->plugins, TH_KIND_DATASET, TEXT_DATASET, &lender, error));
    words->table = lender->extension ? lender->extension(TOKENIZER_EXTENSION) : NULL;
    if (!words->table)
        return th_fail(error, TH_INVALID,
                       "the data set " TEXT_DATASET " that is installed has no tokenizer");
    char *copy = url_join(work->config.folder, TOKENIZER_FILE);
    th_object ignored;
    const bool has_copy =
        !job_split(&work->train) && storage_stat(work->stores, copy, &ignored, error) == TH_OK;
    io door;
    io_open(&door, work->stores);
    const th_status status = words->table->open(&door.table, has_copy ? copy : named,
                                                &words->opened, &words->facts, error);
    io_close(&door);
    free(copy);
    return status;
}

void job_tokenizer_close(job_tokenizer *words)
{
    if (words->table)
        words->table->close(words->opened);
}
