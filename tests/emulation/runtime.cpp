/* The driver's start, and the runtime's devices and memory. */
#include "emulation.h"

#include <malloc.h>
#include <map>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define POISON 0xFF           /* a NaN in either type, and a wild index */
#define RUNTIME_VERSION 13010 /* whichever toolkit gave the headers */

std::recursive_mutex device_lock;
long live_objects;

void violation(const char *where, const char *rule)
{
    fprintf(stderr, "emulated GPU: %s: violated: %s\n", where, rule);
    abort();
}

long setting(const char *name, long usual)
{
    return getenv(name) ? atol(getenv(name)) : usual;
}

/* Fresh pages for each allocation would take longer than the tests' arithmetic. */
__attribute__((constructor)) static void keep_freed_memory()
{
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT32_MAX);
}

__attribute__((destructor)) static void check_leaks()
{
    REQUIRE(live_objects == 0 || !setting("EMULATED_LEAK_CHECK", 0));
}

/* ---- Devices */

static thread_local int this_device;

int current_device()
{
    return this_device;
}

extern "C" int cuInit(unsigned flags)
{
    REQUIRE(flags == 0);
    return setting("EMULATED_GPUS", 2) ? 0 : 100;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    *count = setting("EMULATED_GPUS", 2);
    bool is_too_old = setting("EMULATED_DRIVER", RUNTIME_VERSION) / 1000 < RUNTIME_VERSION / 1000;
    return is_too_old ? cudaErrorInsufficientDriver : cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    REQUIRE(device >= 0 && device < setting("EMULATED_GPUS", 2));
    this_device = device;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *about, int device)
{
    REQUIRE(device >= 0 && device < setting("EMULATED_GPUS", 2));
    *about = {};
    strcpy(about->name, "emulated GPU");
    about->major = setting("EMULATED_CAPABILITY", 90) / 10;
    about->minor = setting("EMULATED_CAPABILITY", 90) % 10;
    about->totalGlobalMem = setting("EMULATED_MEMORY", 16384) << 20;
    return cudaSuccess;
}

/* No toolkit has code for 99.x, so there the driver has to compile. */
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *about, const void *)
{
    if (setting("EMULATED_CAPABILITY", 90) >= 990 &&
        setting("EMULATED_DRIVER", RUNTIME_VERSION) < RUNTIME_VERSION)
        return cudaErrorUnsupportedPtxVersion;
    *about = {};
    about->ptxVersion = setting("EMULATED_CAPABILITY", 90);
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
    *version = RUNTIME_VERSION;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version)
{
    *version = setting("EMULATED_DRIVER", RUNTIME_VERSION);
    return cudaSuccess;
}

cudaError_t cudaGetLastError()
{
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t)
{
    return "an emulated error";
}

/* ---- Memory */

typedef std::map<uintptr_t, size_t> ranges;
static ranges on_device, pinned;

static bool holds(const ranges &all, const void *address, size_t bytes)
{
    auto after = all.upper_bound((uintptr_t)address);
    return after != all.begin() &&
           (--after, (uintptr_t)address + bytes <= after->first + after->second);
}

void *device_memory(const void *address, size_t bytes, size_t alignment)
{
    LOCKED;
    REQUIRE(holds(on_device, address, bytes));
    REQUIRE((uintptr_t)address % alignment == 0);
    return (void *)((uintptr_t)address - DEVICE_BIT);
}

void device_allocation(const void *address, uintptr_t *start, size_t *bytes)
{
    device_memory(address, 1, 1);
    auto found = --on_device.upper_bound((uintptr_t)address);
    *start = found->first;
    *bytes = found->second;
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    LOCKED;
    *free_bytes = *total_bytes = setting("EMULATED_MEMORY", 16384) << 20;
    for (auto &each : on_device)
        *free_bytes -= each.second;
    return cudaSuccess;
}

static cudaError_t allocate(ranges &all, uintptr_t tag, void **address, size_t bytes)
{
    LOCKED;
    void *memory;
    if (posix_memalign(&memory, 256, bytes) != 0)
        return cudaErrorMemoryAllocation;
    *address = (void *)((uintptr_t)memset(memory, POISON, bytes) + tag);
    all[(uintptr_t)*address] = bytes;
    live_objects++;
    return cudaSuccess;
}

static cudaError_t release(ranges &all, uintptr_t tag, void *address)
{
    LOCKED;
    finish_all();
    REQUIRE(all.erase((uintptr_t)address) == 1);
    free((void *)((uintptr_t)address - tag));
    live_objects--;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **address, size_t bytes)
{
    size_t free_bytes, total_bytes;
    cudaMemGetInfo(&free_bytes, &total_bytes);
    return bytes > free_bytes ? cudaErrorMemoryAllocation
                              : allocate(on_device, DEVICE_BIT, address, bytes);
}

cudaError_t cudaFree(void *address)
{
    return release(on_device, DEVICE_BIT, address);
}

cudaError_t cudaMallocHost(void **address, size_t bytes)
{
    return allocate(pinned, 0, address, bytes);
}

cudaError_t cudaFreeHost(void *address)
{
    return release(pinned, 0, address);
}

cudaError_t cudaHostRegister(void *address, size_t bytes, unsigned flags)
{
    LOCKED;
    REQUIRE(flags == cudaHostRegisterDefault && bytes && !holds(pinned, address, 1));
    pinned[(uintptr_t)address] = bytes;
    live_objects++;
    return cudaSuccess;
}

cudaError_t cudaHostUnregister(void *address)
{
    LOCKED;
    REQUIRE(pinned.erase((uintptr_t)address) == 1);
    live_objects--;
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *address, int value, size_t bytes, cudaStream_t stream)
{
    void *memory = device_memory(address, bytes, 1);
    enqueue(stream, [=] { memset(memory, value, bytes); });
    return cudaSuccess;
}

/* Even pageable memory is touched late, since the manual only says that such a copy might wait. */
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    REQUIRE(kind >= cudaMemcpyHostToDevice && kind <= cudaMemcpyDeviceToDevice);
    to = kind == cudaMemcpyDeviceToHost ? to : device_memory(to, bytes, 1);
    from = kind == cudaMemcpyHostToDevice ? from : device_memory(from, bytes, 1);
    REQUIRE(!(((uintptr_t)to | (uintptr_t)from) & DEVICE_BIT));
    enqueue(stream, [=] { memcpy(to, from, bytes); });
    return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t stream)
{
    REQUIRE(width <= to_pitch && width <= from_pitch && from_pitch <= INT32_MAX);
    if (setting("EMULATED_REPORT", 0))
        fprintf(stderr, "emulated GPU: a copy of %zu rows of %zu bytes\n", height, width);
    for (size_t row = 0; row < height; row++)
        cudaMemcpyAsync((char *)to + row * to_pitch, (const char *)from + row * from_pitch, width,
                        kind, stream);
    return cudaSuccess;
}

/* ---- Elements */

static float rounded(float value, int dropped_bits)
{
    uint32_t bits, half = 1u << (dropped_bits - 1);
    memcpy(&bits, &value, sizeof bits);
    bits = value != value ? 0x7FC00000 : bits + half - 1 + (bits >> dropped_bits & 1);
    bits &= ~(2 * half - 1);
    memcpy(&value, &bits, sizeof bits);
    return value;
}

float rounded_to_tf32(float value)
{
    return rounded(value, 13);
}

float element_read(const void *memory, size_t index, bool is_bf16)
{
    if (!is_bf16)
        return ((const float *)memory)[index];
    uint32_t bits = (uint32_t)((const uint16_t *)memory)[index] << 16;
    float value;
    memcpy(&value, &bits, sizeof bits);
    return value;
}

void element_write(void *memory, size_t index, bool is_bf16, float value)
{
    if (!is_bf16) {
        ((float *)memory)[index] = value;
        return;
    }
    uint32_t bits;
    value = rounded(value, 16);
    memcpy(&bits, &value, sizeof bits);
    ((uint16_t *)memory)[index] = bits >> 16;
}
