#include "devices.h"

#include <string.h>

#define TEXT_FORMAT "mlir"

th_status devices_upload(const devices *on, uint32_t replica, hlo_type type, const void *data,
                         PJRT_Buffer **made, th_error *error)
{
    static const PJRT_Buffer_Type types[] = {[HLO_F32] = PJRT_Buffer_Type_F32,
                                             [HLO_I64] = PJRT_Buffer_Type_S64,
                                             [HLO_U64] = PJRT_Buffer_Type_U64};
    PJRT_Client_BufferFromHostBuffer_Args copy =
        ARGUMENTS(Client_BufferFromHostBuffer, .client = on->from->client, .data = data,
                  .type = types[type.element], .dims = type.shape.dims, .num_dims = type.shape.rank,
                  .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall,
                  .device = on->each[replica]);
    TH_TRY(CALL(on->from->api, Client_BufferFromHostBuffer, &copy, error));
    *made = copy.buffer;
    return devices_await(on, &copy.done_with_host_buffer, 1, error);
}

th_status devices_download(const devices *on, PJRT_Buffer *buffer, const th_shape *shape,
                           float *values, PJRT_Event **done, th_error *error)
{
    int64_t minor_to_major[TH_MAX_RANK];
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        minor_to_major[axis] = shape->rank - 1 - axis;
    PJRT_Buffer_MemoryLayout dense = {
        .struct_size = PJRT_Buffer_MemoryLayout_STRUCT_SIZE,
        .type = PJRT_Buffer_MemoryLayout_Type_Tiled,
        .tiled = {.struct_size = PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE,
                  .minor_to_major = minor_to_major,
                  .minor_to_major_size = shape->rank}};
    PJRT_Buffer_ToHostBuffer_Args copy =
        ARGUMENTS(Buffer_ToHostBuffer, .src = buffer, .host_layout = &dense, .dst = values,
                  .dst_size = (size_t)th_shape_bytes(shape));
    TH_TRY(CALL(on->from->api, Buffer_ToHostBuffer, &copy, error));
    *done = copy.event;
    return TH_OK;
}

static void forget(const devices *on, PJRT_Event **event)
{
    if (*event)
        DO(on->from->api, Event_Destroy, NULL, .event = *event);
    *event = NULL;
}

th_status devices_await(const devices *on, PJRT_Event **events, size_t count, th_error *error)
{
    th_status first = TH_OK;
    for (size_t i = 0; i < count; i++) {
        if (!events[i])
            continue;
        const th_status status =
            DO(on->from->api, Event_Await, first == TH_OK ? error : NULL, .event = events[i]);
        first = first == TH_OK ? status : first;
        forget(on, &events[i]);
    }
    return first;
}

void devices_release(const devices *on, PJRT_Buffer **buffers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (buffers[i])
            DO(on->from->api, Buffer_Destroy, NULL, .buffer = buffers[i]);
        buffers[i] = NULL;
    }
}

/* A protocol buffer, large enough for the options. */
typedef struct message {
    char bytes[128 + 12 * TH_MAX_DEVICES];
    size_t size;
} message;

static void put_varint(message *into, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        into->bytes[into->size++] = (char)(number | 0x80);
    into->bytes[into->size++] = (char)number;
}

static void put_integer(message *into, uint64_t field, int64_t number)
{
    put_varint(into, field << 3);
    put_varint(into, (uint64_t)number);
}

static void put_message(message *into, uint64_t field, const message *inner)
{
    put_varint(into, field << 3 | 2);
    put_varint(into, inner->size);
    memcpy(into->bytes + into->size, inner->bytes, inner->size);
    into->size += inner->size;
}

/* Without this, a minimum or a maximum on XLA's CPU plugin may lose a NaN. */
static void put_exact_extremes(message *options)
{
    static const char name[] = "xla_cpu_enable_fast_min_max";
    message key = {.size = sizeof name - 1}, value = {0}, entry = {0};
    memcpy(key.bytes, name, key.size);
    put_integer(&value, 2, false); /* bool_field */
    put_message(&entry, 1, &key);
    put_message(&entry, 2, &value);
    put_message(options, 7, &entry); /* env_option_overrides */
}

/* XLA's CompileOptionsProto. It names each replica's device: ids may count other machines' too. */
static th_status write_options(const devices *on, message *options, th_error *error)
{
    message ids = {0}, assignment = {0}, build = {0};
    for (uint32_t i = 0; i < on->count; i++) {
        PJRT_Device_GetDescription_Args about =
            ARGUMENTS(Device_GetDescription, .device = on->each[i]);
        TH_TRY(CALL(on->from->api, Device_GetDescription, &about, error));
        PJRT_DeviceDescription_Id_Args named =
            ARGUMENTS(DeviceDescription_Id, .device_description = about.device_description);
        TH_TRY(CALL(on->from->api, DeviceDescription_Id, &named, error));
        put_integer(&ids, 1, named.id); /* replica_device_ids */
    }
    put_integer(&assignment, 1, on->count); /* replica_count */
    put_integer(&assignment, 2, 1);         /* computation_count */
    put_message(&assignment, 3, &ids);      /* computation_devices */
    put_integer(&build, 1, -1);             /* device_ordinal: any */
    put_integer(&build, 4, on->count);      /* num_replicas */
    put_integer(&build, 5, 1);              /* num_partitions */
    put_message(&build, 9, &assignment);    /* device_assignment */
    put_message(options, 3, &build);        /* executable_build_options */
    if (on->from->is_cpu)
        put_exact_extremes(options);
    return TH_OK;
}

/* 0 where the library does not tell. */
static uint64_t work_bytes_of(const PJRT_Api *api, PJRT_LoadedExecutable *loaded)
{
    PJRT_LoadedExecutable_GetExecutable_Args plain =
        ARGUMENTS(LoadedExecutable_GetExecutable, .loaded_executable = loaded);
    if (CALL(api, LoadedExecutable_GetExecutable, &plain, NULL) != TH_OK)
        return 0;
    PJRT_Executable_GetCompiledMemoryStats_Args sizes =
        ARGUMENTS(Executable_GetCompiledMemoryStats, .executable = plain.executable);
    CALL(api, Executable_GetCompiledMemoryStats, &sizes, NULL);
    DO(api, Executable_Destroy, NULL, .executable = plain.executable);
    return (uint64_t)sizes.temp_size_in_bytes;
}

th_status devices_compile(const devices *on, const char *text, PJRT_LoadedExecutable **made,
                          uint64_t *work_bytes, th_error *error)
{
    message options = {0};
    TH_TRY(write_options(on, &options, error));
    const PJRT_Program program = {.struct_size = PJRT_Program_STRUCT_SIZE,
                                  .code = (char *)text,
                                  .code_size = strlen(text),
                                  .format = TEXT_FORMAT,
                                  .format_size = strlen(TEXT_FORMAT)};
    PJRT_Client_Compile_Args compiled =
        ARGUMENTS(Client_Compile, .client = on->from->client, .program = &program,
                  .compile_options = options.bytes, .compile_options_size = options.size);
    TH_TRY(CALL(on->from->api, Client_Compile, &compiled, error));
    *made = compiled.executable;
    *work_bytes = work_bytes_of(on->from->api, *made);
    return TH_OK;
}

th_status devices_run(devices *on, PJRT_LoadedExecutable *executable, PJRT_Buffer *const *arguments,
                      size_t argument_count, PJRT_Buffer **results, size_t result_count,
                      th_error *error)
{
    PJRT_Buffer *const *argument_lists[TH_MAX_DEVICES];
    PJRT_Buffer **result_lists[TH_MAX_DEVICES];
    for (uint32_t i = 0; i < on->count; i++) {
        argument_lists[i] = arguments + i * argument_count;
        result_lists[i] = results + i * result_count;
        forget(on, &on->last_run[i]); /* a failure stays in that run's results */
    }
    PJRT_ExecuteOptions options = {.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE};
    return DO(on->from->api, LoadedExecutable_Execute, error, .executable = executable,
              .options = &options, .argument_lists = argument_lists, .num_devices = on->count,
              .num_args = argument_count, .output_lists = result_lists,
              .device_complete_events = on->last_run);
}

th_status devices_wait(devices *on, th_error *error)
{
    return devices_await(on, on->last_run, on->count, error);
}
