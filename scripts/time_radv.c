// Prints the least CPU time, in seconds, that the first Vulkan device takes to compile one fragment shader.
//
// usage: time_radv SHADER.spv ENTRY_POINT ROUND_COUNT [SET:BINDING:VkDescriptorType:ELEMENT_COUNT]...
//
// The shader is compiled as a pipeline library, so that the time includes no vertex shader.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <vulkan/vulkan.h>

#define CHECK(call) ((call) < 0 ? (fprintf(stderr, "the Vulkan call on line %d failed\n", __LINE__), exit(1)) : (void)0)
#define INFO(Type, NAME, ...) (&(Vk##Type){.sType = VK_STRUCTURE_TYPE_##NAME, __VA_ARGS__})

enum { SET_COUNT = 8, MAX_BINDING_COUNT = 128, COLOR_TARGET_COUNT = 8, PUSH_CONSTANT_SIZE = 256 };

static VkDevice create_device(void) {
  VkInstance instance;
  VkPhysicalDevice physical_device = VK_NULL_HANDLE;
  VkDevice device;
  VkApplicationInfo *application = INFO(ApplicationInfo, APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3);
  VkDeviceQueueCreateInfo *queue =
      INFO(DeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1});
  void *features = INFO(PhysicalDeviceGraphicsPipelineLibraryFeaturesEXT,
                        PHYSICAL_DEVICE_GRAPHICS_PIPELINE_LIBRARY_FEATURES_EXT, .graphicsPipelineLibrary = VK_TRUE);
  CHECK(vkCreateInstance(INFO(InstanceCreateInfo, INSTANCE_CREATE_INFO, .pApplicationInfo = application), NULL, &instance));
  CHECK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical_device));
  CHECK(physical_device ? 0 : -1);
  CHECK(vkCreateDevice(physical_device,
                       INFO(DeviceCreateInfo, DEVICE_CREATE_INFO, .pNext = features, .queueCreateInfoCount = 1,
                            .pQueueCreateInfos = queue),
                       NULL, &device));
  return device;
}

static VkPipelineLayout create_layout(VkDevice device, char **descriptions) {
  static VkDescriptorSetLayoutBinding bindings[SET_COUNT][MAX_BINDING_COUNT];
  uint32_t binding_counts[SET_COUNT] = {0};
  for (; *descriptions; descriptions++) {
    unsigned set, binding, type, element_count;
    int field_count = sscanf(*descriptions, "%u:%u:%u:%u", &set, &binding, &type, &element_count);
    CHECK(field_count == 4 && set < SET_COUNT && binding_counts[set] < MAX_BINDING_COUNT ? 0 : -1);
    bindings[set][binding_counts[set]++] =
        (VkDescriptorSetLayoutBinding){binding, type, element_count, VK_SHADER_STAGE_FRAGMENT_BIT, NULL};
  }
  VkDescriptorSetLayout set_layouts[SET_COUNT];
  for (int set = 0; set < SET_COUNT; set++)
    CHECK(vkCreateDescriptorSetLayout(device,
                                      INFO(DescriptorSetLayoutCreateInfo, DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = binding_counts[set], .pBindings = bindings[set]),
                                      NULL, &set_layouts[set]));
  VkPushConstantRange range = {VK_SHADER_STAGE_FRAGMENT_BIT, 0, PUSH_CONSTANT_SIZE};
  VkPipelineLayout layout;
  CHECK(vkCreatePipelineLayout(device,
                               INFO(PipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = SET_COUNT,
                                    .pSetLayouts = set_layouts, .pushConstantRangeCount = 1, .pPushConstantRanges = &range),
                               NULL, &layout));
  return layout;
}

static VkShaderModule load_module(VkDevice device, const char *path) {
  static uint32_t words[4 << 20];
  FILE *file = fopen(path, "rb");
  CHECK(file ? 0 : -1);
  size_t size = fread(words, 1, sizeof words, file);
  fclose(file);
  VkShaderModule module;
  CHECK(vkCreateShaderModule(device, INFO(ShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO, .codeSize = size, .pCode = words),
                             NULL, &module));
  return module;
}

int main(int argc, char **argv) {
  if (argc < 4) return 2;
  VkDevice device = create_device();
  VkFormat formats[COLOR_TARGET_COUNT];
  VkPipelineColorBlendAttachmentState blends[COLOR_TARGET_COUNT];
  for (int target = 0; target < COLOR_TARGET_COUNT; target++) {
    formats[target] = VK_FORMAT_R8G8B8A8_UNORM;
    blends[target] = (VkPipelineColorBlendAttachmentState){.colorWriteMask = 0xF};
  }
  void *library = INFO(GraphicsPipelineLibraryCreateInfoEXT, GRAPHICS_PIPELINE_LIBRARY_CREATE_INFO_EXT,
                       .flags = VK_GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_SHADER_BIT_EXT |
                                VK_GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_OUTPUT_INTERFACE_BIT_EXT);
  VkGraphicsPipelineCreateInfo *info = INFO(
      GraphicsPipelineCreateInfo, GRAPHICS_PIPELINE_CREATE_INFO, .flags = VK_PIPELINE_CREATE_LIBRARY_BIT_KHR,
      .pNext = INFO(PipelineRenderingCreateInfo, PIPELINE_RENDERING_CREATE_INFO, .pNext = library,
                    .colorAttachmentCount = COLOR_TARGET_COUNT, .pColorAttachmentFormats = formats),
      .layout = create_layout(device, &argv[4]), .stageCount = 1,
      .pStages = INFO(PipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO,
                      .stage = VK_SHADER_STAGE_FRAGMENT_BIT, .module = load_module(device, argv[1]), .pName = argv[2]),
      .pMultisampleState =
          INFO(PipelineMultisampleStateCreateInfo, PIPELINE_MULTISAMPLE_STATE_CREATE_INFO, .rasterizationSamples = 1),
      .pDepthStencilState = INFO(PipelineDepthStencilStateCreateInfo, PIPELINE_DEPTH_STENCIL_STATE_CREATE_INFO),
      .pColorBlendState = INFO(PipelineColorBlendStateCreateInfo, PIPELINE_COLOR_BLEND_STATE_CREATE_INFO,
                               .attachmentCount = COLOR_TARGET_COUNT, .pAttachments = blends));
  clock_t least_ticks = 0;
  for (int round = 0; round < atoi(argv[3]); round++) {
    VkPipeline pipeline;
    clock_t start = clock();
    CHECK(vkCreateGraphicsPipelines(device, VK_NULL_HANDLE, 1, info, NULL, &pipeline));
    clock_t ticks = clock() - start;
    if (round == 0 || ticks < least_ticks) least_ticks = ticks;
    vkDestroyPipeline(device, pipeline, NULL);
  }
  printf("%f\n", (double)least_ticks / CLOCKS_PER_SEC);
}
