#include "digests.h"

#include <stdbool.h>
#include <strings.h>

#include <openssl/evp.h>
#include <xxhash.h>

#include "dataset/json_file.h"

typedef enum family {
    OPENSSL,
    XXHASH_32,
    XXHASH_64,
    XXHASH3_64,
    XXHASH3_128
} family;

static const struct algorithm {
    const char *name;
    family family;
    const EVP_MD *(*openssl)(void);
} algorithms[] = {
    {"blake2b", OPENSSL, EVP_blake2b512},
    {"blake2s", OPENSSL, EVP_blake2s256},
    {"md5", OPENSSL, EVP_md5},
    {"sha1", OPENSSL, EVP_sha1},
    {"sha224", OPENSSL, EVP_sha224},
    {"sha256", OPENSSL, EVP_sha256},
    {"sha384", OPENSSL, EVP_sha384},
    {"sha512", OPENSSL, EVP_sha512},
    {"sha3_224", OPENSSL, EVP_sha3_224},
    {"sha3_256", OPENSSL, EVP_sha3_256},
    {"sha3_384", OPENSSL, EVP_sha3_384},
    {"sha3_512", OPENSSL, EVP_sha3_512},
    {"xxh32", XXHASH_32, NULL},
    {"xxh64", XXHASH_64, NULL},
    {"xxh3_64", XXHASH3_64, NULL},
    {"xxh128", XXHASH3_128, NULL},
    {"xxh3_128", XXHASH3_128, NULL},
};

typedef struct digest {
    const struct algorithm *algorithm;
    const char *expected;
    void *state;
} digest;

struct digests {
    size_t count;
    digest items[TH_COUNT(algorithms)];
};

static bool digest_start(digest *one)
{
    switch (one->algorithm->family) {
    case OPENSSL:
        one->state = EVP_MD_CTX_new();
        return one->state && EVP_DigestInit_ex(one->state, one->algorithm->openssl(), NULL);
    case XXHASH_32:
        one->state = XXH32_createState();
        return one->state && XXH32_reset(one->state, 0) == XXH_OK;
    case XXHASH_64:
        one->state = XXH64_createState();
        return one->state && XXH64_reset(one->state, 0) == XXH_OK;
    default: /* the two widths of XXH3 differ only at the end */
        one->state = XXH3_createState();
        return one->state && XXH3_64bits_reset(one->state) == XXH_OK;
    }
}

th_status digests_new(const json_t *expected, digests **made, th_error *error)
{
    digests *all = *made = calloc(1, sizeof *all);
    if (!all)
        return th_fail(error, TH_NO_MEMORY, "no memory for its hashes");
    for (size_t index = 0; index < TH_COUNT(algorithms); index++) {
        const char *hex = json_text_of(expected, algorithms[index].name);
        if (!hex)
            continue;
        digest *one = &all->items[all->count++];
        *one = (digest){&algorithms[index], hex, NULL};
        if (!digest_start(one))
            return th_fail(error, TH_FAILED, "its %s cannot be computed", algorithms[index].name);
    }
    if (all->count == 0 && json_object_size(expected) > 0)
        return th_fail(error, TH_FAILED,
                       "none of its hashes is of a known kind; write it with sha256 or xxh64");
    return TH_OK;
}

void digests_free(digests *all)
{
    for (size_t index = 0; all && index < all->count; index++) {
        digest *one = &all->items[index];
        if (one->algorithm->family == OPENSSL)
            EVP_MD_CTX_free(one->state);
        else if (one->algorithm->family == XXHASH_32)
            XXH32_freeState(one->state);
        else if (one->algorithm->family == XXHASH_64)
            XXH64_freeState(one->state);
        else
            XXH3_freeState(one->state);
    }
    free(all);
}

void digests_add(void *all, const void *data, uint64_t bytes)
{
    digests *set = all;
    for (digest *one = set->items; one < set->items + set->count; one++) {
        if (one->algorithm->family == OPENSSL)
            EVP_DigestUpdate(one->state, data, bytes);
        else if (one->algorithm->family == XXHASH_32)
            XXH32_update(one->state, data, bytes);
        else if (one->algorithm->family == XXHASH_64)
            XXH64_update(one->state, data, bytes);
        else
            XXH3_64bits_update(one->state, data, bytes);
    }
}

/* Returns the result's length. */
static unsigned digest_finish(digest *one, uint8_t result[EVP_MAX_MD_SIZE])
{
    unsigned bytes = 0;
    switch (one->algorithm->family) {
    case OPENSSL:
        EVP_DigestFinal_ex(one->state, result, &bytes);
        return bytes;
    case XXHASH_32:
        XXH32_canonicalFromHash((XXH32_canonical_t *)result, XXH32_digest(one->state));
        return sizeof(XXH32_canonical_t);
    case XXHASH3_128:
        XXH128_canonicalFromHash((XXH128_canonical_t *)result, XXH3_128bits_digest(one->state));
        return sizeof(XXH128_canonical_t);
    default:
        XXH64_canonicalFromHash((XXH64_canonical_t *)result, one->algorithm->family == XXHASH_64
                                                                 ? XXH64_digest(one->state)
                                                                 : XXH3_64bits_digest(one->state));
        return sizeof(XXH64_canonical_t);
    }
}

const char *digests_find_wrong(digests *all)
{
    for (digest *one = all->items; one < all->items + all->count; one++) {
        uint8_t result[EVP_MAX_MD_SIZE];
        char hex[2 * EVP_MAX_MD_SIZE + 1] = "";
        for (size_t at = 0, bytes = digest_finish(one, result); at < bytes; at++)
            snprintf(hex + 2 * at, 3, "%02x", result[at]);
        if (strcasecmp(hex, one->expected) != 0)
            return one->algorithm->name;
    }
    return NULL;
}
