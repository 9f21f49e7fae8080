#include "plugin/defaults.h"

#include "base/text.h"

#define TABLE_PACKAGES                                                                             \
    "libarchive-dev libbrotli-dev libcsv-dev liblz4-dev libpcre2-dev libsnappy-dev libzstd-dev"

static const struct {
    uint32_t kind;
    const char *name;
    const char *second_name;
    const char *packages;
} known[] = {
    {TH_KIND_BACKEND, "cpu", NULL, "libdnnl-dev"},
    {TH_KIND_BACKEND, DEVICE_BACKEND, NULL, "the CUDA toolkit and cuDNN 9"},
    {TH_KIND_BACKEND, TPU_BACKEND, NULL, "PJRT's header (tools/install-deps.sh pjrt)"},
    {TH_KIND_COLLECTIVE, "nccl", NULL, "libnccl-dev"},
    {TH_KIND_COLLECTIVE, DEFAULT_COLLECTIVE, NULL, "libopenmpi-dev openmpi-bin"},
    {TH_KIND_DATASET, "webdataset", NULL, "libarchive-dev"},
    {TH_KIND_DATASET, "wikitext", NULL, "libarchive-dev"},
    {TH_KIND_DATASET, "mds", NULL, "libarchive-dev libssl-dev libxxhash-dev"},
    {TH_KIND_DATASET, TABLE_DATASET, NULL, TABLE_PACKAGES},
    {TH_KIND_DATASET, TEXT_DATASET, NULL, TABLE_PACKAGES},
    {TH_KIND_DATASET, "tokens", NULL, "libpcre2-dev"},
    {TH_KIND_TRANSFORM, DEFAULT_DECODER, NULL, "libjpeg-dev libspng-dev libwebp-dev"},
    {TH_KIND_LOGGER, "mlflow", NULL, "libcurl4-openssl-dev libssl-dev"},
    {TH_KIND_STORE, "s3", NULL, "libcurl4-openssl-dev libssl-dev libexpat1-dev"},
    {TH_KIND_STORE, "gcs", "gs", "libcurl4-openssl-dev libssl-dev"},
    {TH_KIND_STORE, "azure", "az", "libcurl4-openssl-dev libssl-dev libexpat1-dev"},
    {TH_KIND_STORE, "hf", NULL, "libcurl4-openssl-dev libssl-dev"},
    {TH_KIND_STORE, "sftp", NULL, "openssh-client"},
    {TH_KIND_STORE, "http", "https", "libcurl4-openssl-dev libssl-dev"},
};

bool default_is_task(const char *name)
{
    return text_equal(name, DEFAULT_TASK) || text_equal(name, SEQUENCE_TASK);
}

const char *default_store_name(const char *name)
{
    for (size_t i = 0; i < TH_COUNT(known); i++)
        if (known[i].second_name && text_equal(known[i].second_name, name))
            return known[i].name;
    return name;
}

const char *default_meaning(uint32_t kind, const char *name)
{
    bool means_gpu = text_after(name, "gpu") || text_equal(name, "nvidia");
    bool means_tpu = text_after(name, "tpu") || text_equal(name, "xla");
    return kind != TH_KIND_BACKEND ? NULL
           : means_gpu             ? DEVICE_BACKEND
           : means_tpu             ? TPU_BACKEND
                                   : NULL;
}

const char *default_packages(uint32_t kind, const char *name)
{
    for (size_t i = 0; i < TH_COUNT(known); i++)
        if (known[i].kind == kind && text_equal(known[i].name, name))
            return known[i].packages;
    return NULL;
}
