/* NCCL between the processes of one machine. Each rank appends its terms to a file in TMPDIR when
 * it is asked for a sum, and adds up all ranks' only when its stream needs the result. */
#include "emulation.h"

#include <atomic>
#include <fcntl.h>
#include <limits.h>
#include <map>
#include <memory>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string>
#include <sys/stat.h>
#include <unistd.h>
#include <vector>

#define PATIENCE_MILLISECONDS 300000

/* What queued work shares with its communicator, which it may outlive. */
struct health {
    std::atomic<bool> is_stuck, has_failed, is_aborted;
};

struct ncclComm {
    std::string folder;
    int rank;
    std::vector<int> files; /* by rank */
    off_t written;
    std::map<int, float> weights; /* by operation */
    long sums = 0;
    std::shared_ptr<health> state = std::make_shared<health>();
};

/* Two ranks may not have the same. */
struct place {
    size_t host;
    long device;
};

template <class Condition> static void await(Condition holds)
{
    for (int waited = 0; !holds(); waited++) {
        REQUIRE(waited < PATIENCE_MILLISECONDS);
        usleep(1000);
    }
}

static void post(ncclComm_t self, const void *data, size_t bytes)
{
    REQUIRE(pwrite(self->files[self->rank], data, bytes, self->written) == (ssize_t)bytes);
    self->written += bytes;
}

/* False after an abort. */
static bool collect(int file, off_t at, void *data, size_t bytes, const health *state)
{
    struct stat about;
    await([&] {
        return state->is_aborted ||
               (fstat(file, &about) == 0 && about.st_size >= at + (off_t)bytes);
    });
    const bool is_whole = pread(file, data, bytes, at) == (ssize_t)bytes;
    REQUIRE(is_whole || state->is_aborted);
    return !state->is_aborted;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    const char *parent = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
    snprintf(id->internal, sizeof id->internal, "%s/nccl-XXXXXX", parent);
    REQUIRE(mkdtemp(id->internal));
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *joined, int count, ncclUniqueId id, int rank)
{
    REQUIRE(rank >= 0 && rank < count && access(id.internal, F_OK) == 0);
    ncclComm self = {id.internal, rank, {}, 0, {}};
    auto path = [&](int of) { return self.folder + "/" + std::to_string(of); };
    for (int each = 0; each < count; each++)
        self.files.push_back(open(path(each).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    const char *host = getenv("NCCL_HOSTID");
    place own = {std::hash<std::string>()(host ? host : ""), current_device()}, theirs;
    post(&self, &own, sizeof own);
    bool shares_a_gpu = false;
    for (int each = 0; each < count; each++) {
        collect(self.files[each], 0, &theirs, sizeof theirs, self.state.get());
        shares_a_gpu |= each != rank && theirs.host == own.host && theirs.device == own.device;
    }
    unlink(path(rank).c_str()); /* all have opened it */
    rmdir(self.folder.c_str());
    if (shares_a_gpu)
        return ncclInvalidUsage;
    *joined = new ncclComm(self);
    return ncclSuccess;
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *operation, void *scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t self)
{
    REQUIRE(type == ncclFloat32 && residence == ncclScalarHostImmediate);
    *operation = (ncclRedOp_t)(ncclNumOps + self->weights.size());
    REQUIRE(self->weights.emplace(*operation, *(float *)scalar).second);
    return ncclSuccess;
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t operation, ncclComm_t self)
{
    REQUIRE(self->weights.erase(operation) == 1);
    return ncclSuccess;
}

/* As with a broken link, the error shows only once the GPU has come to the sum. */
static void get_stuck(health &state, int rank, bool is_reported)
{
    state.is_stuck = true;
    state.has_failed = is_reported && setting("EMULATED_WITNESS", rank) == rank;
    await([&] { return state.is_aborted.load(); });
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t self, cudaStream_t stream)
{
    REQUIRE(type == ncclFloat32 && from == to);
    REQUIRE(operation == ncclSum || self->weights.count(operation));
    float *values = (float *)device_memory(to, count * sizeof(float), sizeof(float));
    if (setting("EMULATED_REPORT", 0))
        fprintf(stderr, "emulated GPU: a %s sum of %zu\n",
                operation == ncclSum ? "plain" : "weighted", count);
    await([] { return setting("EMULATED_HANG", 0) != 2; });
    if (getenv("EMULATED_NCCL_ERROR"))
        return ncclUnhandledCudaError;
    const bool is_cut_off = ++self->sums > setting("EMULATED_SUMS", LONG_MAX);
    if (is_cut_off || setting("EMULATED_HANG", 0)) {
        enqueue_kernel(stream, [=, state = self->state, rank = self->rank] {
            get_stuck(*state, rank, is_cut_off);
        });
        return ncclSuccess;
    }
    finish(stream);
    std::vector<float> terms(values, values + count);
    for (float &each : terms)
        each *= operation == ncclSum ? 1 : self->weights[operation];
    const off_t at = self->written;
    const size_t kind[] = {count, operation == ncclSum};
    post(self, kind, sizeof kind);
    post(self, terms.data(), count * sizeof(float));
    enqueue_kernel(stream, [=, files = self->files, state = self->state]() mutable {
        std::fill_n(values, count, 0);
        for (int file : files) {
            size_t theirs[2];
            if (!collect(file, at, theirs, sizeof theirs, state.get()) ||
                !collect(file, at + sizeof kind, terms.data(), count * sizeof(float), state.get()))
                return;
            REQUIRE(theirs[0] == kind[0] && theirs[1] == kind[1]);
            for (size_t i = 0; i < count; i++)
                values[i] += terms[i];
        }
    });
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t self, ncclResult_t *state)
{
    *state = self->state->has_failed ? ncclRemoteError : ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t self)
{
    REQUIRE(self->weights.empty());
    REQUIRE(self->rank == 0 || !self->state->is_stuck); /* it could send rank 0 wrong values */
    self->state->is_aborted = true;
    for (int file : self->files)
        close(file);
    delete self;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclRemoteError    ? "remote process exited"
           : result == ncclInvalidUsage ? "invalid usage"
                                        : "unhandled cuda error";
}

const char *ncclGetLastError(ncclComm_t)
{
    const char *text = getenv("EMULATED_NCCL_ERROR");
    return text ? text : "an emulated error";
}
