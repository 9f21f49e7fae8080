/* Runs a kernel's threads as fibers. A warp goes as far as it can before the next one starts, and
 * a launch starts from the first or from the last thread and block, in a fixed irregular pattern.
 * So a result that depends on a race differs between two runs of a plan. */
#undef _FORTIFY_SOURCE /* it refuses a jump to another stack */

#include "emulation.h"

#include <cuda_runtime.h>
#include <link.h>
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>
#include <vector>

#define WARP 32
#define MOST_THREADS 1024
#define MOST_SHARED_BYTES (48 * 1024)
#define MOST_ARGUMENT_BYTES 4096
#define STACK_BYTES (64 * 1024 + 320) /* the odd part spreads the stacks over the cache */

uint3 threadIdx, blockIdx;
dim3 blockDim;
allocation recent;
thread_local float4 dynamic_shared[MOST_SHARED_BYTES / sizeof(float4)];

void *look_up(const void *address, size_t bytes, size_t alignment)
{
    void *memory = device_memory(address, bytes, alignment);
    device_allocation(address, &recent.start, &recent.bytes);
    recent.memory = (char *)(recent.start - DEVICE_BIT);
    return memory;
}

enum stop {
    AT_END,
    AT_BARRIER,
    AT_EXCHANGE
};

/* Switching with _longjmp spares the system call that swapcontext makes. */
static struct fiber {
    jmp_buf place;
    stop stopped;
    uint64_t given, taken;
    int lane_mask;
    bool has_waited;
} fibers[MOST_THREADS], *running;
static unsigned fiber_count;
static jmp_buf scheduler;
static std::function<void()> kernel_call;

__attribute__((noinline)) static void pause_at(stop reason)
{
    running->stopped = reason;
    if (!_setjmp(running->place))
        _longjmp(scheduler, 1);
}

__attribute__((noinline)) static void resume(unsigned thread)
{
    running = &fibers[thread];
    threadIdx = {thread % blockDim.x, thread / blockDim.x, 0};
    if (!_setjmp(scheduler))
        _longjmp(running->place, 1);
}

/* A kernel that did not wait could overtake the one before it. */
void cudaGridDependencySynchronize()
{
    running->has_waited = true;
}

static void fiber_main()
{
    for (;;) {
        pause_at(AT_END);
        running->has_waited = false;
        kernel_call();
        REQUIRE(running->has_waited);
    }
}

__attribute__((noinline)) static void add_fiber()
{
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
    REQUIRE(start.uc_stack.ss_sp);
    start.uc_link = nullptr;
    makecontext(&start, fiber_main, 0);
    running = &fibers[fiber_count++];
    if (!_setjmp(scheduler))
        setcontext(&start);
}

void __syncthreads()
{
    pause_at(AT_BARRIER);
}

uint64_t warp_exchange(unsigned mask, uint64_t bits, int lane_mask)
{
    REQUIRE(mask == 0xFFFFFFFF && lane_mask > 0 && lane_mask < WARP);
    running->given = bits;
    running->lane_mask = lane_mask;
    pause_at(AT_EXCHANGE);
    return running->taken;
}

static bool backwards;

static unsigned in_turn(unsigned index, unsigned count)
{
    return backwards ? count - 1 - index : index;
}

static stop run_warp(unsigned first)
{
    fiber *lanes = fibers + first;
    do {
        for (unsigned lane = 0; lane < WARP; lane++)
            resume(first + in_turn(lane, WARP));
        for (unsigned lane = 0; lane < WARP; lane++) {
            bool whole_warp_comes = lanes[lane].stopped == lanes[0].stopped;
            REQUIRE(whole_warp_comes);
            lanes[lane].taken = lanes[lane ^ lanes[lane].lane_mask].given;
        }
    } while (lanes[0].stopped == AT_EXCHANGE);
    return lanes[0].stopped;
}

static void run_block(unsigned warps)
{
    unsigned waiting;
    do {
        waiting = 0;
        for (unsigned warp = 0; warp < warps; warp++)
            waiting += run_warp(in_turn(warp, warps) * WARP) == AT_BARRIER;
        bool whole_block_comes = waiting == 0 || waiting == warps;
        REQUIRE(whole_block_comes);
    } while (waiting);
}

/* Fills the __shared__ variables with NaNs. They are all the thread-local storage of the module
 * that holds `kernel`, which a thread gets when it first uses one. */
static int poison_shared(dl_phdr_info *module, size_t, void *kernel)
{
    bool holds_kernel = false;
    size_t bytes = 0;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const auto &segment = module->dlpi_phdr[i];
        if (segment.p_type == PT_TLS)
            bytes = segment.p_memsz;
        else if (segment.p_type == PT_LOAD)
            holds_kernel |=
                (uintptr_t)kernel - module->dlpi_addr - segment.p_vaddr < segment.p_memsz;
    }
    if (holds_kernel && module->dlpi_tls_data)
        memset(module->dlpi_tls_data, 0xFF, bytes);
    return holds_kernel;
}

static void run_grid(dim3 grid, dim3 block, size_t shared_bytes)
{
    const size_t guarded = std::min<size_t>(shared_bytes + 256, MOST_SHARED_BYTES);
    const unsigned char *shared = (unsigned char *)dynamic_shared;
    while (fiber_count < block.x * block.y)
        add_fiber();
    recent = {};
    blockDim = block;
    static unsigned pattern;
    backwards = rand_r(&pattern) % 2;
    for (unsigned i = 0; i < grid.x * grid.y; i++) {
        unsigned number = in_turn(i, grid.x * grid.y);
        blockIdx = {number % grid.x, number / grid.x, 0};
        memset(dynamic_shared, 0xFF, guarded);
        run_block(block.x * block.y / WARP);
        for (size_t beyond = shared_bytes; beyond < guarded; beyond++)
            REQUIRE(shared[beyond] == 0xFF);
    }
}

void enqueue_grid(void (*call)(void (*kernel)(), const void *arguments), void (*kernel)(),
                  const void *arguments, size_t argument_bytes, dim3 grid, dim3 block,
                  size_t shared_bytes, cudaStream_t stream)
{
    REQUIRE(grid.x >= 1 && grid.x <= INT32_MAX && grid.y >= 1 && grid.y <= 65535);
    REQUIRE(block.x * block.y >= 1 && block.x * block.y <= MOST_THREADS);
    REQUIRE(shared_bytes <= MOST_SHARED_BYTES && argument_bytes <= MOST_ARGUMENT_BYTES);
    REQUIRE(grid.z == 1 && block.z == 1 &&
            block.x * block.y % WARP == 0); /* all that is emulated */
    std::vector<char> copy((const char *)arguments, (const char *)arguments + argument_bytes);
    enqueue_kernel(stream, [=] {
        kernel_call = [&] { call(kernel, copy.data()); };
        REQUIRE(dl_iterate_phdr(poison_shared, (void *)kernel));
        run_grid(grid, block, shared_bytes);
    });
}
