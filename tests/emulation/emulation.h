/* A GPU on the processor, for tests: what the stand-ins for NVIDIA's libraries share.
 *
 * A call that breaks a rule of NVIDIA's manuals ends the process. Work is done as late as its
 * stream allows, so a missing wait shows as a wrong result. The environment describes the machine:
 *
 *   EMULATED_GPUS        how many there are (2)
 *   EMULATED_CAPABILITY  such as 75 (90)
 *   EMULATED_MEMORY      of each, in MiB (16384)
 *   EMULATED_DRIVER      the CUDA that the driver is for, such as 12080 (13010, the runtime's)
 *   EMULATED_CUBLAS      its version, such as 130100 (the toolkit's)
 *   EMULATED_CUDNN       its version (91900)
 *   EMULATED_NVRTC       0: it is missing, so cuDNN has no fused engine
 *   EMULATED_FAULT       1: matrix products are wrong
 *   EMULATED_HANG        1: sums between GPUs never end; 2: nor does queueing the first
 *   EMULATED_SUMS        how many end; later ones report a lost rank, and end only by an abort
 *   EMULATED_WITNESS     the one rank that gets that report (all)
 *   EMULATED_NCCL_ERROR  with this text, connecting the GPUs fails in the first sum
 *   EMULATED_REPORT      1: each launch of a graph says whether the GPU still had another to do,
 *                        each sum whether it is plain, and each copy of rows its size
 *   EMULATED_LEAK_CHECK  1: whatever is not freed at the end is a failure
 */
#ifndef EMULATION_H
#define EMULATION_H

#include <cuda_runtime_api.h>
#include <functional>
#include <mutex>
#include <stdint.h>

[[noreturn]] void violation(const char *where, const char *rule);

#define REQUIRE(condition) ((condition) ? (void)0 : violation(__func__, #condition))

long setting(const char *name, long usual);

/* Held by any call that touches streams or memory. */
extern std::recursive_mutex device_lock;
#define LOCKED std::lock_guard<std::recursive_mutex> locked(device_lock)

/* Things created and not yet destroyed. */
extern long live_objects;

/* A device's address is the memory's own plus this, so the host cannot use one by mistake. */
#define DEVICE_BIT ((uintptr_t)1 << 54)

/* The memory behind a range that must lie within one allocation of the device. */
void *device_memory(const void *address, size_t bytes, size_t alignment);

/* The allocation that holds a device's address. */
void device_allocation(const void *address, uintptr_t *start, size_t *bytes);

int current_device();

/* The stream must be one that the caller created, on the current device. */
void enqueue(cudaStream_t stream, std::function<void()> work);
void enqueue_kernel(cudaStream_t stream, std::function<void()> work);
void finish(cudaStream_t stream);
void finish_all();

/* Matrices of the device as floats. */
float element_read(const void *memory, size_t index, bool is_bf16);
void element_write(void *memory, size_t index, bool is_bf16, float value);
float rounded_to_tf32(float value);

inline float rounded_to_bf16(float value)
{
    uint16_t bits;
    element_write(&bits, 0, true, value);
    return element_read(&bits, 0, true);
}

#endif
