/* The runtime's streams, events and graphs. */
#include "emulation.h"

#include <chrono>
#include <cublas_v2.h>
#include <deque>
#include <set>
#include <stdio.h>
#include <utility>
#include <vector>

typedef std::set<size_t> node_numbers;

struct node {
    std::function<void()> work;
    node_numbers after;
    cudaStream_t stream;
};

struct CUgraph_st {
    std::vector<node> nodes;
};

struct CUgraphExec_st : CUgraph_st {
};

/* The graph that this thread is capturing. */
static thread_local cudaGraph_t capture;

struct CUstream_st {
    int device;
    bool is_destroyed;
    uint64_t queued, done;
    std::deque<std::function<void()>> waiting;
    cudaGraph_t captured_in = nullptr;
    node_numbers last_nodes = {};
};

struct CUevent_st {
    int device;
    bool is_timed;
    cudaStream_t stream; /* null until it is recorded */
    uint64_t position;
    std::chrono::steady_clock::time_point reached;
    cudaGraph_t captured_in = nullptr;
    node_numbers last_nodes = {};
};

/* They are never freed: an event may outlive its stream, and queued work its event. */
static std::deque<CUstream_st> streams;
static std::deque<CUevent_st> events;

void enqueue(cudaStream_t stream, std::function<void()> work)
{
    LOCKED;
    REQUIRE(stream && !stream->is_destroyed && stream->device == current_device());
    if (stream->captured_in) {
        capture->nodes.push_back({std::move(work), stream->last_nodes, stream});
        stream->last_nodes = {capture->nodes.size() - 1};
        return;
    }
    stream->waiting.push_back(std::move(work));
    stream->queued++;
}

void enqueue_kernel(cudaStream_t stream, std::function<void()> work)
{
    LOCKED;
    static cudaStream_t earlier;
    const long blas = setting("EMULATED_CUBLAS", CUBLAS_VERSION);
    const long major = setting("EMULATED_CAPABILITY", 90) / 10;
    const bool blas_is_unsafe = blas >= 120800 && blas < 130200 && (major == 10 || major == 11);
    const bool may_overlap = earlier && earlier != stream && !earlier->is_destroyed;
    REQUIRE(!(blas_is_unsafe && may_overlap));
    enqueue(earlier = stream, std::move(work));
}

static void run_until(cudaStream_t stream, uint64_t position)
{
    LOCKED;
    for (; stream && stream->done < position; stream->done++) {
        stream->waiting.front()();
        stream->waiting.pop_front();
    }
}

void finish(cudaStream_t stream)
{
    LOCKED;
    REQUIRE(!capture);
    run_until(stream, stream->queued);
}

void finish_all()
{
    LOCKED;
    for (CUstream_st &each : streams)
        finish(&each);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    LOCKED;
    REQUIRE(flags == cudaStreamNonBlocking); /* the default stream is not emulated */
    *stream = &streams.emplace_back(CUstream_st{current_device(), false, 0, 0, {}});
    live_objects++;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    *least = 0;
    *greatest = -5;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int)
{
    return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    REQUIRE(stream && !stream->is_destroyed);
    finish(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    LOCKED;
    cudaStreamSynchronize(stream);
    stream->is_destroyed = true;
    live_objects--;
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    LOCKED;
    *event = &events.emplace_back(
        CUevent_st{current_device(), !(flags & cudaEventDisableTiming), nullptr, 0, {}});
    live_objects++;
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    LOCKED;
    REQUIRE(event && event->device >= 0);
    event->device = -1;
    live_objects--;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    LOCKED;
    REQUIRE(event && stream && event->device == stream->device);
    event->captured_in = stream->captured_in;
    event->last_nodes = stream->last_nodes;
    if (stream->captured_in)
        return cudaSuccess;
    enqueue(stream, [=] { event->reached = std::chrono::steady_clock::now(); });
    event->stream = stream;
    event->position = stream->queued;
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    LOCKED;
    REQUIRE(event && event->device >= 0 && !event->captured_in && !capture);
    run_until(event->stream, event->position);
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    LOCKED;
    REQUIRE(event && event->device >= 0 && flags == 0);
    if (event->captured_in || stream->captured_in) {
        REQUIRE(event->captured_in == capture); /* no edge may cross a capture's bounds */
        if (!std::exchange(stream->captured_in, capture))
            stream->last_nodes = {};
        stream->last_nodes.insert(event->last_nodes.begin(), event->last_nodes.end());
        return cudaSuccess;
    }
    enqueue(stream, [then = *event] { run_until(then.stream, then.position); });
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    LOCKED;
    for (cudaEvent_t each : {start, end})
        REQUIRE(each->is_timed && each->stream && each->stream->done >= each->position);
    *milliseconds = std::chrono::duration<float, std::milli>(end->reached - start->reached).count();
    return cudaSuccess;
}

/* ---- Graphs */

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode)
{
    LOCKED;
    REQUIRE(!capture && mode == cudaStreamCaptureModeThreadLocal);
    stream->captured_in = capture = new CUgraph_st;
    stream->last_nodes = {};
    live_objects++;
    return cudaSuccess;
}

static void add_ancestors(const CUgraph_st &graph, const node_numbers &of, node_numbers &into)
{
    for (size_t each : of)
        if (into.insert(each).second)
            add_ancestors(graph, graph.nodes[each].after, into);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    LOCKED;
    REQUIRE(capture && stream->captured_in == capture);
    node_numbers joined;
    add_ancestors(*capture, stream->last_nodes, joined);
    REQUIRE(joined.size() == capture->nodes.size());
    for (CUstream_st &each : streams)
        each.captured_in = nullptr;

    *graph = std::exchange(capture, nullptr);
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *made, cudaGraph_t graph, unsigned long long)
{
    *made = new CUgraphExec_st{*graph};
    live_objects++;
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    delete graph;
    live_objects--;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph)
{
    finish_all();
    delete graph;
    live_objects--;
    return cudaSuccess;
}

static void run_node(const CUgraph_st &graph, size_t number, std::vector<bool> &is_done)
{
    if (is_done[number])
        return;
    for (size_t each : graph.nodes[number].after)
        run_node(graph, each, is_done);
    graph.nodes[number].work();
    is_done[number] = true;
}

/* What came from other streams is done as late as the graph allows. */
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream)
{
    static int unfinished;
    if (setting("EMULATED_REPORT", 0))
        fprintf(stderr, "emulated GPU: a graph found it %s\n", unfinished ? "busy" : "idle");
    unfinished++;
    enqueue(stream, [=] {
        unfinished--;
        std::vector<bool> is_done(graph->nodes.size());
        for (bool is_own : {true, false})
            for (size_t i = 0; i < is_done.size(); i++)
                if ((graph->nodes[i].stream == stream) == is_own)
                    run_node(*graph, i, is_done);
    });
    return cudaSuccess;
}
