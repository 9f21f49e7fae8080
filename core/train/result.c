/* The run's model.safetensors, where the last model is not the best. */
#include "base/message.h"
#include "config/url.h"
#include "train/trainer.h"

static th_status copy_best(const trainer *run, th_error *error)
{
    const job *work = &run->job;
    char *from = layout_checkpoint_url(work->checkpoints, run->beginning.position.best, "");
    char *to = url_join(work->config.folder, MODEL_FILE);
    checkpoint best;
    blob file = {0};
    th_status status = checkpoint_read(&best, work->stores, from, READ_STATE, error);
    if (status == TH_OK)
        status = checkpoint_fetch_model(&best, work->stores, &file, error);
    if (status == TH_OK)
        status = attempt_check(&run->beginning.start, error);
    if (status == TH_OK)
        status = storage_put(work->stores, to, file.data, file.object.bytes, TH_WRITE_ALWAYS, NULL,
                             error);
    free(file.data);
    checkpoint_close(&best);
    free(to);
    free(from);
    return status;
}

th_status result_hand_over(trainer *run, th_error *error)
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
    const save_order last = {.name = run->saved, .publish = true, .is_result = true};
    TH_TRY(saver_submit(run->saver, &run->job.engine, last, error));
    return saver_status(run->saver, true, error);
}
