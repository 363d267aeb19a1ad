// As much of Vulkan 1.3 as occ uses, since the toolchain has no Vulkan headers. The names are
// Vulkan's own, so that a test can build the runtime with the real header and compare the code.
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef void *VkInstance, *VkPhysicalDevice, *VkDevice, *VkQueue, *VkBuffer, *VkDeviceMemory,
    *VkShaderModule, *VkPipelineLayout, *VkPipeline, *VkCommandPool, *VkCommandBuffer, *VkFence,
    *VkQueryPool;
typedef int32_t VkResult;
typedef uint32_t VkBool32;
typedef void (*PFN_vkVoidFunction)(void);

#define VK_API_VERSION_1_3 (1u << 22 | 3u << 12)
#define VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME "VK_KHR_cooperative_matrix"

enum {
    VK_ERROR_OUT_OF_HOST_MEMORY = -1,
    VK_ERROR_OUT_OF_DEVICE_MEMORY = -2,
    VK_ERROR_DEVICE_LOST = -4,
    VK_ERROR_INCOMPATIBLE_DRIVER = -9,

    VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU = 1,
    VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU = 2,
    VK_PHYSICAL_DEVICE_TYPE_CPU = 4,
    VK_QUEUE_COMPUTE_BIT = 2,
    VK_SUBGROUP_FEATURE_SHUFFLE_BIT = 0x10,
    VK_COMPONENT_TYPE_FLOAT16_KHR = 0,
    VK_COMPONENT_TYPE_FLOAT32_KHR = 1,
    VK_SCOPE_SUBGROUP_KHR = 3,

    VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT = 1,
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT = 2,
    VK_MEMORY_PROPERTY_HOST_COHERENT_BIT = 4,
    VK_MEMORY_PROPERTY_HOST_CACHED_BIT = 8,
    VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT = 2,
    VK_BUFFER_USAGE_TRANSFER_SRC_BIT = 1,
    VK_BUFFER_USAGE_TRANSFER_DST_BIT = 2,
    VK_BUFFER_USAGE_STORAGE_BUFFER_BIT = 0x20,
    VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT = 0x20000,

    VK_SHADER_STAGE_COMPUTE_BIT = 0x20,
    VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT = 2,
    VK_PIPELINE_BIND_POINT_COMPUTE = 1,
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT = 0x800,
    VK_PIPELINE_STAGE_TRANSFER_BIT = 0x1000,
    VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT = 0x2000,
    VK_PIPELINE_STAGE_HOST_BIT = 0x4000,
    VK_ACCESS_HOST_READ_BIT = 0x2000,
    VK_ACCESS_MEMORY_READ_BIT = 0x8000,
    VK_ACCESS_MEMORY_WRITE_BIT = 0x10000,
    VK_QUERY_TYPE_TIMESTAMP = 2,
    VK_QUERY_RESULT_64_BIT = 1,
    VK_QUERY_RESULT_WAIT_BIT = 2,

    VK_STRUCTURE_TYPE_APPLICATION_INFO = 0,
    VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO = 1,
    VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO = 2,
    VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO = 3,
    VK_STRUCTURE_TYPE_SUBMIT_INFO = 4,
    VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO = 5,
    VK_STRUCTURE_TYPE_FENCE_CREATE_INFO = 8,
    VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO = 11,
    VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO = 12,
    VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO = 16,
    VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO = 18,
    VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO = 29,
    VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO = 30,
    VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO = 39,
    VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO = 40,
    VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO = 42,
    VK_STRUCTURE_TYPE_MEMORY_BARRIER = 46,
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES = 49,
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES = 50,
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES = 51,
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES = 53,
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2 = 1000059000,
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2 = 1000059001,
    VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO = 1000060000,
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES = 1000197000,
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES = 1000225000,
    VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO = 1000244001,
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR = 1000506000,
    VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR = 1000506001,
};

// A structure that can be chained, and a stretch of 32-bit fields that occ does not name.
#define CHAINED(name, ...) typedef struct { uint32_t sType; void *pNext; __VA_ARGS__; } name
#define JOINED(a, b) a##b
#define NUMBERED(name, number) JOINED(name, number)
#define UNNAMED(count) NUMBERED(unnamed, __COUNTER__)[count]

typedef struct {
    _Alignas(8) uint32_t UNNAMED(54);
    uint32_t maxComputeSharedMemorySize, maxComputeWorkGroupCount[3];
    uint32_t maxComputeWorkGroupInvocations, maxComputeWorkGroupSize[3], UNNAMED(44);
    float timestampPeriod;
    uint32_t UNNAMED(19);
} VkPhysicalDeviceLimits;
typedef struct {
    uint32_t apiVersion, UNNAMED(3), deviceType;
    char deviceName[256];
    uint32_t UNNAMED(4);
    VkPhysicalDeviceLimits limits;
    uint32_t UNNAMED(5);
} VkPhysicalDeviceProperties;
CHAINED(VkPhysicalDeviceProperties2, VkPhysicalDeviceProperties properties);
CHAINED(VkPhysicalDeviceVulkan11Properties, uint32_t UNNAMED(14), subgroupSupportedOperations,
        UNNAMED(6); uint64_t maxMemoryAllocationSize);
CHAINED(VkPhysicalDeviceFloatControlsProperties, VkBool32 UNNAMED(3),
        shaderSignedZeroInfNanPreserveFloat32, UNNAMED(13));
CHAINED(VkPhysicalDeviceSubgroupSizeControlProperties, uint32_t UNNAMED(1), maxSubgroupSize,
        UNNAMED(2));
CHAINED(VkCooperativeMatrixPropertiesKHR, uint32_t MSize, NSize, KSize, AType, BType, CType,
        ResultType, UNNAMED(1), scope);

typedef struct {
    VkBool32 UNNAMED(39), shaderFloat64, shaderInt64, shaderInt16, UNNAMED(13);
} VkPhysicalDeviceFeatures;
CHAINED(VkPhysicalDeviceFeatures2, VkPhysicalDeviceFeatures features);
CHAINED(VkPhysicalDeviceVulkan11Features, VkBool32 storageBuffer16BitAccess, UNNAMED(11));
CHAINED(VkPhysicalDeviceVulkan12Features, VkBool32 UNNAMED(2), storageBuffer8BitAccess, UNNAMED(4),
        shaderFloat16, shaderInt8, UNNAMED(29), bufferDeviceAddress, UNNAMED(2), vulkanMemoryModel,
        vulkanMemoryModelDeviceScope, UNNAMED(4));
CHAINED(VkPhysicalDeviceVulkan13Features, VkBool32 UNNAMED(8), computeFullSubgroups, UNNAMED(6));
CHAINED(VkPhysicalDeviceCooperativeMatrixFeaturesKHR, VkBool32 cooperativeMatrix, UNNAMED(1));

typedef struct {
    uint32_t queueFlags, UNNAMED(1), timestampValidBits, UNNAMED(3);
} VkQueueFamilyProperties;
typedef struct {
    char extensionName[256];
    uint32_t UNNAMED(1);
} VkExtensionProperties;
typedef struct {
    uint32_t memoryTypeCount;
    struct {
        uint32_t propertyFlags, heapIndex;
    } memoryTypes[32];
    uint32_t memoryHeapCount, UNNAMED(64);
} VkPhysicalDeviceMemoryProperties;
typedef struct {
    uint64_t size, alignment;
    uint32_t memoryTypeBits;
} VkMemoryRequirements;
typedef struct {
    uint32_t stageFlags, offset, size;
} VkPushConstantRange;
typedef struct {
    uint64_t srcOffset, dstOffset, size;
} VkBufferCopy;

CHAINED(VkApplicationInfo, const char *pApplicationName; uint32_t applicationVersion;
        const char *pEngineName; uint32_t engineVersion, apiVersion);
CHAINED(VkInstanceCreateInfo, uint32_t flags; const VkApplicationInfo *pApplicationInfo;
        uint32_t UNNAMED(8));
CHAINED(VkDeviceQueueCreateInfo, uint32_t flags, queueFamilyIndex, queueCount;
        const float *pQueuePriorities);
CHAINED(VkDeviceCreateInfo, uint32_t flags, queueCreateInfoCount;
        const VkDeviceQueueCreateInfo *pQueueCreateInfos;
        uint32_t UNNAMED(4), enabledExtensionCount; const char *const *ppEnabledExtensionNames;
        const void *pEnabledFeatures);
CHAINED(VkBufferCreateInfo, uint32_t flags; uint64_t size; uint32_t usage, UNNAMED(5));
CHAINED(VkMemoryAllocateInfo, uint64_t allocationSize; uint32_t memoryTypeIndex);
CHAINED(VkMemoryAllocateFlagsInfo, uint32_t flags, deviceMask);
CHAINED(VkBufferDeviceAddressInfo, VkBuffer buffer);
CHAINED(VkShaderModuleCreateInfo, uint32_t flags; size_t codeSize; const uint32_t *pCode);
CHAINED(VkPipelineLayoutCreateInfo, uint32_t UNNAMED(4), pushConstantRangeCount;
        const VkPushConstantRange *pPushConstantRanges);
CHAINED(VkPipelineShaderStageCreateInfo, uint32_t flags, stage; VkShaderModule module;
        const char *pName; const void *pSpecializationInfo);
CHAINED(VkComputePipelineCreateInfo, uint32_t flags; VkPipelineShaderStageCreateInfo stage;
        VkPipelineLayout layout; uint32_t UNNAMED(3));
CHAINED(VkCommandPoolCreateInfo, uint32_t flags, queueFamilyIndex);
CHAINED(VkCommandBufferAllocateInfo, VkCommandPool commandPool; uint32_t level, commandBufferCount);
CHAINED(VkCommandBufferBeginInfo, uint32_t flags; const void *pInheritanceInfo);
CHAINED(VkMemoryBarrier, uint32_t srcAccessMask, dstAccessMask);
CHAINED(VkFenceCreateInfo, uint32_t flags);
CHAINED(VkQueryPoolCreateInfo, uint32_t flags, queryType, queryCount, pipelineStatistics);
CHAINED(VkSubmitInfo, uint32_t UNNAMED(6), commandBufferCount;
        const VkCommandBuffer *pCommandBuffers; uint32_t UNNAMED(4));

#define OWNED(name)                                                                                \
    VkResult vkCreate##name(VkDevice, const Vk##name##CreateInfo *, const void *, Vk##name *);     \
    void vkDestroy##name(VkDevice, Vk##name, const void *)
OWNED(Buffer);
OWNED(ShaderModule);
OWNED(PipelineLayout);
OWNED(CommandPool);
OWNED(Fence);
OWNED(QueryPool);

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance, const char *);
VkResult vkCreateInstance(const VkInstanceCreateInfo *, const void *, VkInstance *);
void vkDestroyInstance(VkInstance, const void *);
VkResult vkEnumeratePhysicalDevices(VkInstance, uint32_t *, VkPhysicalDevice *);
void vkGetPhysicalDeviceProperties(VkPhysicalDevice, VkPhysicalDeviceProperties *);
void vkGetPhysicalDeviceProperties2(VkPhysicalDevice, VkPhysicalDeviceProperties2 *);
void vkGetPhysicalDeviceFeatures2(VkPhysicalDevice, VkPhysicalDeviceFeatures2 *);
void vkGetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice, uint32_t *,
                                              VkQueueFamilyProperties *);
void vkGetPhysicalDeviceMemoryProperties(VkPhysicalDevice, VkPhysicalDeviceMemoryProperties *);
VkResult vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(VkPhysicalDevice, uint32_t *,
                                                           VkCooperativeMatrixPropertiesKHR *);
VkResult vkEnumerateDeviceExtensionProperties(VkPhysicalDevice, const char *, uint32_t *,
                                              VkExtensionProperties *);
VkResult vkCreateDevice(VkPhysicalDevice, const VkDeviceCreateInfo *, const void *, VkDevice *);
void vkDestroyDevice(VkDevice, const void *);
void vkGetDeviceQueue(VkDevice, uint32_t family, uint32_t index, VkQueue *);

void vkGetBufferMemoryRequirements(VkDevice, VkBuffer, VkMemoryRequirements *);
VkResult vkAllocateMemory(VkDevice, const VkMemoryAllocateInfo *, const void *, VkDeviceMemory *);
void vkFreeMemory(VkDevice, VkDeviceMemory, const void *);
VkResult vkBindBufferMemory(VkDevice, VkBuffer, VkDeviceMemory, uint64_t offset);
VkResult vkMapMemory(VkDevice, VkDeviceMemory, uint64_t offset, uint64_t size, uint32_t, void **);
uint64_t vkGetBufferDeviceAddress(VkDevice, const VkBufferDeviceAddressInfo *);

VkResult vkCreateComputePipelines(VkDevice, void *cache, uint32_t,
                                  const VkComputePipelineCreateInfo *, const void *, VkPipeline *);
void vkDestroyPipeline(VkDevice, VkPipeline, const void *);

VkResult vkAllocateCommandBuffers(VkDevice, const VkCommandBufferAllocateInfo *, VkCommandBuffer *);
VkResult vkResetCommandPool(VkDevice, VkCommandPool, uint32_t);
VkResult vkBeginCommandBuffer(VkCommandBuffer, const VkCommandBufferBeginInfo *);
VkResult vkEndCommandBuffer(VkCommandBuffer);
void vkCmdBindPipeline(VkCommandBuffer, uint32_t point, VkPipeline);
void vkCmdPushConstants(VkCommandBuffer, VkPipelineLayout, uint32_t stages, uint32_t offset,
                        uint32_t size, const void *);
void vkCmdDispatch(VkCommandBuffer, uint32_t, uint32_t, uint32_t);
void vkCmdCopyBuffer(VkCommandBuffer, VkBuffer from, VkBuffer to, uint32_t, const VkBufferCopy *);
void vkCmdPipelineBarrier(VkCommandBuffer, uint32_t before, uint32_t after, uint32_t, uint32_t,
                          const VkMemoryBarrier *, uint32_t, const void *, uint32_t, const void *);
void vkCmdResetQueryPool(VkCommandBuffer, VkQueryPool, uint32_t first, uint32_t count);
void vkCmdWriteTimestamp(VkCommandBuffer, uint32_t stage, VkQueryPool, uint32_t query);
VkResult vkGetQueryPoolResults(VkDevice, VkQueryPool, uint32_t first, uint32_t count, size_t,
                               void *, uint64_t stride, uint32_t flags);
VkResult vkQueueSubmit(VkQueue, uint32_t, const VkSubmitInfo *, VkFence);
VkResult vkWaitForFences(VkDevice, uint32_t, const VkFence *, VkBool32 all, uint64_t timeout);
VkResult vkResetFences(VkDevice, uint32_t, const VkFence *);
