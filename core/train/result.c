/* The run's model.safetensors, where the last model is not the best, or has adapters. */
#include "base/message.h"
#include "config/url.h"
#include "train/trainer.h"

/* Under LoRA it only goes into the engine, to be merged. */
static th_status copy_best(trainer *run, th_error *error)
{
    job *work = &run->job;
    char *from = layout_checkpoint_url(work->checkpoints, run->beginning.position.best, "");
    char *to = url_join(work->config.folder, MODEL_FILE);
    checkpoint best;
    blob file = {0};
    th_status status = checkpoint_read(&best, work->stores, from, READ_STATE, error);
    if (status == TH_OK)
        status = checkpoint_fetch_model(&best, work->stores, &file, error);
    if (status == TH_OK)
        status = attempt_check(&run->beginning.start, error);
    if (status == TH_OK && run->frozen.bytes)
        status = lora_restore(&work->engine, &file, error);
    else if (status == TH_OK)
        status = storage_put(work->stores, to, file.data, file.object.bytes, TH_WRITE_ALWAYS, NULL,
                             error);
    free(file.data);
    checkpoint_close(&best);
    free(to);
    free(from);
    return status;
}

static th_status prefer_best(trainer *run, th_error *error)
{
    position *at = &run->beginning.position;
    if (!result_is_earlier(at, run->saved))
        return TH_OK;
    saver_free_memory(run->saver);
    th_status status = copy_best(run, error);
    if (status != TH_NOT_FOUND && status != TH_DAMAGED)
        return status;
    message_warning("%s\nthat was the best checkpoint, so the last model is the result",
                    error->message);
    position_forget_best(at);
    const save_order last = {.name = run->saved, .publish = true, .is_result = !run->frozen.bytes};
    TH_TRY(saver_submit(run->saver, &run->job.engine, last, error));
    return saver_status(run->saver, true, error);
}

th_status result_hand_over(trainer *run, th_error *error)
{
    TH_TRY(prefer_best(run, error));
    if (!run->frozen.bytes)
        return TH_OK;
    json_t *metadata = job_metadata(&run->job);
    const th_status status =
        lora_store_result(&run->job.engine, &run->beginning.start, metadata, error);
    json_decref(metadata);
    return status;
}
