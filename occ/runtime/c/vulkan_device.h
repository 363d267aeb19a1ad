// Opens a Vulkan device, with those of its features that occ's kernels may use.
#pragma once
#include <dlfcn.h>
#include <pthread.h>

#include "commands.h"
#include "vulkan_api.h"

#define VULKAN_CALLS(X)                                                                            \
    X(GetInstanceProcAddr) X(CreateInstance) X(DestroyInstance) X(EnumeratePhysicalDevices)        \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2)   \
    X(GetPhysicalDeviceQueueFamilyProperties) X(GetPhysicalDeviceMemoryProperties)                 \
    X(EnumerateDeviceExtensionProperties) X(CreateDevice) X(DestroyDevice) X(GetDeviceQueue)       \
    X(CreateBuffer) X(DestroyBuffer) X(GetBufferMemoryRequirements) X(AllocateMemory)              \
    X(FreeMemory) X(BindBufferMemory) X(MapMemory) X(GetBufferDeviceAddress)                       \
    X(CreateShaderModule) X(DestroyShaderModule) X(CreatePipelineLayout) X(DestroyPipelineLayout)  \
    X(CreateComputePipelines) X(DestroyPipeline) X(CreateCommandPool) X(DestroyCommandPool)        \
    X(AllocateCommandBuffers) X(ResetCommandPool) X(BeginCommandBuffer) X(EndCommandBuffer)        \
    X(CmdBindPipeline) X(CmdPushConstants) X(CmdDispatch) X(CmdCopyBuffer) X(CmdPipelineBarrier)   \
    X(CreateQueryPool) X(DestroyQueryPool) X(CmdResetQueryPool) X(CmdWriteTimestamp)               \
    X(GetQueryPoolResults) X(CreateFence) X(DestroyFence) X(QueueSubmit) X(WaitForFences)          \
    X(ResetFences)

#define AS_FIELD(name) __typeof__(vk##name) *name;
static struct {
    VULKAN_CALLS(AS_FIELD)
    char fault[MESSAGE_BYTES]; // why it could not be opened
} vk;

enum { DIRECT_WORDS = 16, MAX_LISTED = 64 }; // every device has 128 bytes of push constants

typedef struct {
    VkPhysicalDeviceFeatures2 base;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceVulkan13Features v13;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices;
} features;

// The feature that each of SPIR-V's capabilities needs.
#define FEATURE(capability, group, name) {capability, offsetof(features, group.name), #name}
static const struct {
    uint32_t capability;
    size_t offset;
    const char *name;
} FEATURES[] = {
    FEATURE(9, v12, shaderFloat16),
    FEATURE(10, base.features, shaderFloat64),
    FEATURE(11, base.features, shaderInt64),
    FEATURE(22, base.features, shaderInt16),
    FEATURE(39, v12, shaderInt8),
    FEATURE(61, v13, computeFullSubgroups),
    FEATURE(4433, v11, storageBuffer16BitAccess),
    FEATURE(4448, v12, storageBuffer8BitAccess),
    FEATURE(5345, v12, vulkanMemoryModel),
    FEATURE(5346, v12, vulkanMemoryModelDeviceScope),
    FEATURE(5347, v12, bufferDeviceAddress),
    FEATURE(6022, matrices, cooperativeMatrix),
};
enum { FEATURE_COUNT = sizeof FEATURES / sizeof *FEATURES };

typedef struct {
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice device;
    VkQueue queue;
    VkPipelineLayout layout;
    uint32_t family, has_timestamps;
    VkPhysicalDeviceProperties2 base;
    VkPhysicalDeviceVulkan11Properties v11;
    VkPhysicalDeviceFloatControlsProperties floats;
    VkPhysicalDeviceSubgroupSizeControlProperties subgroups;
    VkPhysicalDeviceMemoryProperties memory;
    features enabled;
    pthread_mutex_t lock; // of the queue and the allocations
    struct allocation *allocations;
    _Atomic bool is_lost;
} gpu;

static const char *name_of(const gpu *self) { return self->base.properties.deviceName; }

static void check(occ_context *context, gpu *self, VkResult result, const char *call) {
    if (result >= 0) return;
    if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
        FAIL(context, OCC_OUT_OF_MEMORY, "out of %s memory, in vk%s",
             result == VK_ERROR_OUT_OF_HOST_MEMORY ? "host" : "device", call);
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
        FAIL(context, OCC_CHECK_FAILED, "no Vulkan driver: the loader finds none");
    if (result != VK_ERROR_DEVICE_LOST)
        FAIL(context, OCC_CHECK_FAILED, "vk%s failed with error %d", call, (int)result);
    self->is_lost = true;
    FAIL(context, OCC_CHECK_FAILED, "the device %s is lost: make a new context", name_of(self));
}

#define CALL(name, ...) check(context, self, vk.name(__VA_ARGS__), #name)

static void open_loader(void) {
#ifdef __APPLE__
    void *library = dlopen("libvulkan.1.dylib", RTLD_NOW);
#else
    void *library = dlopen("libvulkan.so.1", RTLD_NOW);
#endif
    if (!library) return append(vk.fault, "no Vulkan driver: %s", dlerror());
#define FIND(name)                                                                                 \
    if (!(vk.name = dlsym(library, "vk" #name)))                                                   \
        return append(vk.fault, "the Vulkan loader is too old: it has no vk%s", #name);
    VULKAN_CALLS(FIND)
}

// The number in OCC_VULKAN_DEVICE, or -1 for the best device.
static int64_t wanted_place(occ_context *context) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_loader);
    if (vk.fault[0]) FAIL(context, OCC_CHECK_FAILED, "%s", vk.fault);
    char *text = getenv("OCC_VULKAN_DEVICE"), *end;
    if (!text || !*text) return -1;
    long number = strtol(text, &end, 10);
    if (*end || number < 0)
        FAIL(context, OCC_CHECK_FAILED, "OCC_VULKAN_DEVICE is '%s', not a device's number", text);
    return number;
}

static int merit(VkPhysicalDevice physical) {
    VkPhysicalDeviceProperties found;
    vk.GetPhysicalDeviceProperties(physical, &found);
    if (found.apiVersion < VK_API_VERSION_1_3) return 0;
    if (found.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return 4;
    if (found.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU) return 3;
    return found.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU ? 1 : 2;
}

static void choose_device(occ_context *context, gpu *self, int64_t place) {
    VkPhysicalDevice all[MAX_LISTED];
    uint32_t count = MAX_LISTED;
    if (vk.EnumeratePhysicalDevices(self->instance, &count, all) < 0 || !count)
        FAIL(context, OCC_CHECK_FAILED, "no Vulkan device: the driver reports none");
    if (place >= count)
        FAIL(context, OCC_CHECK_FAILED, "OCC_VULKAN_DEVICE is %lld, but the devices are 0 to %u",
             (long long)place, count - 1);
    self->physical = all[place < 0 ? 0 : place];
    for (uint32_t d = 1; place < 0 && d < count; d++)
        if (merit(all[d]) > merit(self->physical)) self->physical = all[d];
    vk.GetPhysicalDeviceProperties(self->physical, &self->base.properties);
    if (!merit(self->physical))
        FAIL(context, OCC_CHECK_FAILED, "the device %s lacks Vulkan 1.3", name_of(self));

    self->base.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2;
    self->v11.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES;
    self->floats.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES;
    self->subgroups.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES;
    self->base.pNext = &self->v11;
    self->v11.pNext = &self->floats;
    self->floats.pNext = &self->subgroups;
    vk.GetPhysicalDeviceProperties2(self->physical, &self->base);
    vk.GetPhysicalDeviceMemoryProperties(self->physical, &self->memory);

    VkQueueFamilyProperties families[MAX_LISTED];
    count = MAX_LISTED;
    vk.GetPhysicalDeviceQueueFamilyProperties(self->physical, &count, families);
    while (self->family < count && !(families[self->family].queueFlags & VK_QUEUE_COMPUTE_BIT))
        self->family++;
    if (self->family == count)
        FAIL(context, OCC_CHECK_FAILED, "the device %s cannot compute", name_of(self));
    self->has_timestamps = families[self->family].timestampValidBits;
}

static bool has_extension(const gpu *self, const char *name) {
    uint32_t count = 0;
    vk.EnumerateDeviceExtensionProperties(self->physical, NULL, &count, NULL);
    VkExtensionProperties *all = calloc(count + 1, sizeof *all);
    bool found = false;
    if (all) vk.EnumerateDeviceExtensionProperties(self->physical, NULL, &count, all);
    for (uint32_t e = 0; all && e < count; e++) found |= !strcmp(all[e].extensionName, name);
    free(all);
    return found;
}

static void chain_features(features *self, bool has_matrices) {
    *self = (features){
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &self->v11},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &self->v12},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, &self->v13},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, has_matrices ? &self->matrices : 0},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR},
    };
}

static VkBool32 *feature_of(features *self, int number) {
    return (VkBool32 *)((char *)self + FEATURES[number].offset);
}

// `self` starts as zeros. If this fails, close_gpu undoes what it has done.
static void open_gpu(occ_context *context, gpu *self, int64_t place) {
    pthread_mutex_init(&self->lock, NULL);
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "occ",
                                     .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo instance = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .pApplicationInfo = &application};
    CALL(CreateInstance, &instance, NULL, &self->instance);
    choose_device(context, self, place);

    const char *extension = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
    bool has_matrices = has_extension(self, extension);
    features offered;
    chain_features(&offered, has_matrices);
    chain_features(&self->enabled, has_matrices);
    vk.GetPhysicalDeviceFeatures2(self->physical, &offered.base);
    for (int f = 0; f < FEATURE_COUNT; f++)
        *feature_of(&self->enabled, f) = *feature_of(&offered, f);

    float priority = 1;
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = self->family, .queueCount = 1,
                                     .pQueuePriorities = &priority};
    VkDeviceCreateInfo device = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &self->enabled.base,
                                 .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
                                 .enabledExtensionCount = has_matrices,
                                 .ppEnabledExtensionNames = &extension};
    CALL(CreateDevice, self->physical, &device, NULL, &self->device);
    vk.GetDeviceQueue(self->device, self->family, 0, &self->queue);

    VkPushConstantRange words = {VK_SHADER_STAGE_COMPUTE_BIT, 0, DIRECT_WORDS * sizeof(int64_t)};
    VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .pushConstantRangeCount = 1,
                                         .pPushConstantRanges = &words};
    CALL(CreatePipelineLayout, self->device, &layout, NULL, &self->layout);
}

static void close_gpu(gpu *self) {
    if (self->layout) vk.DestroyPipelineLayout(self->device, self->layout, NULL);
    if (self->device) vk.DestroyDevice(self->device, NULL);
    if (self->instance) vk.DestroyInstance(self->instance, NULL);
}
