// Memory, kernels and commands on a Vulkan device. Kernels reach memory by its address and bind
// nothing, so the limit on a bound buffer's size does not apply.
#pragma once
#include "vulkan_device.h"

enum { SPIRV_HEADER_WORDS = 5, OP_CAPABILITY = 17 };
enum { SUBGROUPS = 61, SHUFFLES = 65, KEEPS_NAN = 4466, MATRICES = 6022 }; // capabilities

typedef struct allocation {
    struct allocation *next;
    VkBuffer buffer;
    VkDeviceMemory memory;
    block block;
    size_t bytes;
} allocation;

typedef struct loaded_kernel {
    const kernel *source;
    VkPipeline pipeline;
} loaded_kernel;

typedef struct {
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkFence fence;
    VkQueryPool timestamps;
} stream;

// Copies name buffers, and so must find the one that holds an address.
static allocation *allocation_at(gpu *self, const char *address) {
    pthread_mutex_lock(&self->lock);
    allocation *found = self->allocations;
    while ((uintptr_t)address - (uintptr_t)found->block.address >= found->bytes)
        found = found->next;
    pthread_mutex_unlock(&self->lock);
    return found;
}

static void destroy_allocation(gpu *self, allocation *old) {
    vk.DestroyBuffer(self->device, old->buffer, NULL);
    vk.FreeMemory(self->device, old->memory, NULL);
    free(old);
}

static int memory_type(const gpu *self, uint32_t allowed, uint32_t flags) {
    for (uint32_t t = 0; t < self->memory.memoryTypeCount; t++)
        if (allowed >> t & 1 && (self->memory.memoryTypes[t].propertyFlags & flags) == flags)
            return t;
    return -1;
}

static VkResult fill_allocation(gpu *self, allocation *new, bool is_mapped) {
    VkBufferCreateInfo buffer = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = new->bytes,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    VkResult result = vk.CreateBuffer(self->device, &buffer, NULL, &new->buffer);
    if (result < 0) return result;
    VkMemoryRequirements needs;
    vk.GetBufferMemoryRequirements(self->device, new->buffer, &needs);
    // Vulkan promises a type of memory that has the needed flags.
    uint32_t shared = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    uint32_t needed = is_mapped ? shared : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    uint32_t liked = is_mapped ? needed | VK_MEMORY_PROPERTY_HOST_CACHED_BIT : needed;
    int type = memory_type(self, needs.memoryTypeBits, liked);
    VkMemoryAllocateFlagsInfo flags = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                       .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo memory = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size,
                                   type < 0 ? memory_type(self, needs.memoryTypeBits, needed)
                                            : type};
    if ((result = vk.AllocateMemory(self->device, &memory, NULL, &new->memory)) < 0) return result;
    if ((result = vk.BindBufferMemory(self->device, new->buffer, new->memory, 0)) < 0)
        return result;
    VkBufferDeviceAddressInfo where = {VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, 0,
                                       new->buffer};
    new->block.address = (char *)vk.GetBufferDeviceAddress(self->device, &where);
    if (!is_mapped) return result;
    return vk.MapMemory(self->device, new->memory, 0, new->bytes, 0, (void **)&new->block.mapped);
}

static block allocate_block(occ_context *context, gpu *self, size_t bytes, bool is_mapped) {
    if (bytes > self->v11.maxMemoryAllocationSize)
        FAIL(context, OCC_OUT_OF_MEMORY,
             "out of device memory: %zu bytes are needed in one piece, and %s gives %llu", bytes,
             name_of(self), (unsigned long long)self->v11.maxMemoryAllocationSize);
    allocation *new = calloc(1, sizeof *new);
    if (!new) FAIL(context, OCC_OUT_OF_MEMORY, "out of memory");
    new->bytes = bytes;
    VkResult result = fill_allocation(self, new, is_mapped);
    if (result < 0) destroy_allocation(self, new);
    check(context, self, result, "AllocateMemory");
    pthread_mutex_lock(&self->lock);
    new->next = self->allocations;
    self->allocations = new;
    pthread_mutex_unlock(&self->lock);
    return new->block;
}

static void free_block(gpu *self, block old) {
    pthread_mutex_lock(&self->lock);
    allocation **link = &self->allocations;
    while ((*link)->block.address != old.address) link = &(*link)->next;
    allocation *found = *link;
    *link = found->next;
    pthread_mutex_unlock(&self->lock);
    destroy_allocation(self, found);
}

static whereabouts locate(gpu *self, void *data) { return IN_HOST_MEMORY; }

static bool has_matrices_of(const gpu *self, const int64_t shape[3]) {
    __typeof__(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR) *list_them = (void *)
        vk.GetInstanceProcAddr(self->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    VkCooperativeMatrixPropertiesKHR all[MAX_LISTED] = {0};
    uint32_t count = MAX_LISTED;
    for (uint32_t m = 0; m < count; m++)
        all[m].sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;
    if (list_them(self->physical, &count, all) < 0) return false;
    for (VkCooperativeMatrixPropertiesKHR *m = all; m < all + count; m++)
        if (m->MSize == shape[0] && m->NSize == shape[1] && m->KSize == shape[2] &&
            m->AType == VK_COMPONENT_TYPE_FLOAT16_KHR && m->BType == m->AType &&
            m->CType == VK_COMPONENT_TYPE_FLOAT32_KHR && m->ResultType == m->CType &&
            m->scope == VK_SCOPE_SUBGROUP_KHR)
            return self->subgroups.maxSubgroupSize <= 64; // as the kernels take for granted
    return false;
}

static bool uses(const kernel *source, uint32_t capability) {
    const uint32_t *word = (const uint32_t *)source->image + SPIRV_HEADER_WORDS;
    for (; (*word & 0xFFFF) == OP_CAPABILITY; word += 2)
        if (word[1] == capability) return true;
    return false;
}

static const char *lacking_feature(gpu *self, const kernel *source) {
    for (int f = 0; f < FEATURE_COUNT; f++)
        if (uses(source, FEATURES[f].capability) && !*feature_of(&self->enabled, f))
            return FEATURES[f].name;
    if (uses(source, KEEPS_NAN) && !self->floats.shaderSignedZeroInfNanPreserveFloat32)
        return "shaderSignedZeroInfNanPreserveFloat32";
    if (uses(source, SHUFFLES) &&
        !(self->v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT))
        return "subgroup shuffles";
    if (uses(source, MATRICES) && !has_matrices_of(self, source->matrix))
        return "cooperative matrices of the target's size";
    const VkPhysicalDeviceLimits *limits = &self->base.properties.limits;
    if (source->workgroup_bytes > limits->maxComputeSharedMemorySize) return "workgroup memory";
    bool is_too_large = source->threads > limits->maxComputeWorkGroupInvocations ||
                        source->threads > limits->maxComputeWorkGroupSize[0];
    return is_too_large ? "threads for a workgroup" : NULL;
}

static void load_kernel(occ_context *context, gpu *self, loaded_kernel *new) {
    const kernel *source = new->source;
    const char *lacking = lacking_feature(self, source);
    if (lacking)
        FAIL(context, OCC_CHECK_FAILED, "the device %s lacks the %s that kernel %s needs",
             name_of(self), lacking, source->name);
    VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = source->image_bytes,
                                     .pCode = (const uint32_t *)source->image};
    VkComputePipelineCreateInfo pipeline = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .layout = self->layout,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = source->name}};
    if (uses(source, SUBGROUPS))
        pipeline.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    CALL(CreateShaderModule, self->device, &code, NULL, &pipeline.stage.module);
    VkResult result =
        vk.CreateComputePipelines(self->device, NULL, 1, &pipeline, NULL, &new->pipeline);
    vk.DestroyShaderModule(self->device, pipeline.stage.module, NULL);
    check(context, self, result, "CreateComputePipelines");
}

static void unload_kernel(gpu *self, loaded_kernel *old) {
    vk.DestroyPipeline(self->device, old->pipeline, NULL);
}

static kernel_facts facts_of(gpu *self, const loaded_kernel *kernel) { return (kernel_facts){0}; }

static void open_stream(occ_context *context, gpu *self, stream *new) {
    VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .queueFamilyIndex = self->family};
    if (!new->pool) CALL(CreateCommandPool, self->device, &pool, NULL, &new->pool);
    VkCommandBufferAllocateInfo commands = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = new->pool, .commandBufferCount = 1};
    if (!new->commands) CALL(AllocateCommandBuffers, self->device, &commands, &new->commands);
    VkFenceCreateInfo fence = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    if (!new->fence) CALL(CreateFence, self->device, &fence, NULL, &new->fence);
}

static void close_stream(gpu *self, stream *old) {
    if (old->timestamps) vk.DestroyQueryPool(self->device, old->timestamps, NULL);
    if (old->fence) vk.DestroyFence(self->device, old->fence, NULL);
    if (old->pool) vk.DestroyCommandPool(self->device, old->pool, NULL);
}

// A Vulkan device is not tied to a thread.
static void enter_gpu(gpu *self, stream *stream) {}
static void leave_gpu(stream *stream) {}

static void record_barrier(VkCommandBuffer commands, uint32_t later_stages, uint32_t later_access) {
    uint32_t stages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_MEMORY_WRITE_BIT,
                               VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT |
                                   later_access};
    vk.CmdPipelineBarrier(commands, stages, stages | later_stages, 0, 1, &barrier, 0, NULL, 0,
                          NULL);
}

static void record_command(gpu *self, VkCommandBuffer commands, const command *each) {
    if (each->kernel) {
        vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, each->kernel->pipeline);
        if (each->count)
            vk.CmdPushConstants(commands, self->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                each->count * sizeof *each->words, each->words);
        return vk.CmdDispatch(commands, each->grid[0], each->grid[1], each->grid[2]);
    }
    char *to = (char *)each->words[0], *from = (char *)each->words[1];
    allocation *target = allocation_at(self, to), *source = allocation_at(self, from);
    VkBufferCopy copy = {from - source->block.address, to - target->block.address, each->words[2]};
    vk.CmdCopyBuffer(commands, source->buffer, target->buffer, 1, &copy);
}

static void record(occ_context *context, gpu *self, stream *stream, list commands, bool is_timed) {
    VkCommandBuffer buffer = stream->commands;
    VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    CALL(ResetCommandPool, self->device, stream->pool, 0);
    CALL(BeginCommandBuffer, buffer, &begin);
    if (is_timed) {
        vk.CmdResetQueryPool(buffer, stream->timestamps, 0, 2);
        vk.CmdWriteTimestamp(buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stream->timestamps, 0);
    }
    EACH_COMMAND(each, commands) {
        record_barrier(buffer, 0, 0);
        record_command(self, buffer, each);
    }
    record_barrier(buffer, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    if (is_timed)
        vk.CmdWriteTimestamp(buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stream->timestamps, 1);
    CALL(EndCommandBuffer, buffer);
}

static void submit_recorded(occ_context *context, gpu *self, stream *stream) {
    VkSubmitInfo work = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                         .pCommandBuffers = &stream->commands};
    pthread_mutex_lock(&self->lock);
    VkResult result = vk.QueueSubmit(self->queue, 1, &work, stream->fence);
    pthread_mutex_unlock(&self->lock);
    check(context, self, result, "QueueSubmit");
    CALL(WaitForFences, self->device, 1, &stream->fence, 1, UINT64_MAX);
    CALL(ResetFences, self->device, 1, &stream->fence);
}

// Returns when they are done. `is_repeat` says that they are the last call's.
static void run_commands(occ_context *context, gpu *self, stream *stream, list commands,
                         bool is_repeat) {
    if (self->is_lost) check(context, self, VK_ERROR_DEVICE_LOST, "");
    if (!is_repeat) record(context, self, stream, commands, false);
    submit_recorded(context, self, stream);
}

// As run_commands, and returns the device's nanoseconds.
static int64_t time_commands(occ_context *context, gpu *self, stream *stream, list commands) {
    if (!self->has_timestamps)
        FAIL(context, OCC_CHECK_FAILED, "the device %s has no timestamps", name_of(self));
    VkQueryPoolCreateInfo pool = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = 2};
    if (!stream->timestamps) CALL(CreateQueryPool, self->device, &pool, NULL, &stream->timestamps);
    record(context, self, stream, commands, true);
    submit_recorded(context, self, stream);
    uint64_t ticks[2];
    CALL(GetQueryPoolResults, self->device, stream->timestamps, 0, 2, sizeof ticks, ticks,
         sizeof *ticks, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    return (ticks[1] - ticks[0]) * (double)self->base.properties.limits.timestampPeriod;
}
