// Draws one triangle with the first Vulkan device, and writes its RGBA32F pixels to stdout.
//
// usage: lavapipe_draw VERTEX.spv FRAGMENT.spv WIDTH HEIGHT PUSH_CONSTANTS.bin [RESOURCE]...
//
// The nth RESOURCE is binding n of set 0. It lists the integer fields of `Resource`, and then the
// path of its data, separated by spaces. An image's data is its mip levels, tightly packed.
// A pixel that the shader does not write is NaN.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#define CHECK(call)                                               \
  do {                                                            \
    VkResult status = (call);                                     \
    if (status < 0) {                                             \
      fprintf(stderr, "line %d: status %d\n", __LINE__, status);  \
      exit(1);                                                    \
    }                                                             \
  } while (0)
#define INFO(Type, NAME, ...) (&(Vk##Type){.sType = VK_STRUCTURE_TYPE_##NAME, __VA_ARGS__})

enum { MAX_RESOURCE_COUNT = 64, ALLOCATION_SIZE = 4 << 20, PUSH_CONSTANT_SIZE = 128 };

typedef struct {
  uint32_t descriptor_type, view_type, format, width, height, depth, layer_count, level_count;
  uint32_t filter, address_mode, compare_op;
} Resource;

static const VkFormat TARGET_FORMAT = VK_FORMAT_R32G32B32A32_SFLOAT;
static VkDevice device;
static VkCommandBuffer commands;

static size_t read_file(const char *path, void *data, size_t capacity) {
  FILE *file = fopen(path, "rb");
  if (!file) {
    perror(path);
    exit(1);
  }
  size_t size = fread(data, 1, capacity, file);
  fclose(file);
  return size;
}

// lavapipe has one memory type, which the host can map.
static VkDeviceMemory allocate_memory(void) {
  VkDeviceMemory memory;
  CHECK(vkAllocateMemory(device, INFO(MemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .allocationSize = ALLOCATION_SIZE),
                         NULL, &memory));
  return memory;
}

static VkBuffer create_buffer(void **data) {
  VkBufferUsageFlags usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                             VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                             VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT;
  VkBuffer buffer;
  VkDeviceMemory memory = allocate_memory();
  CHECK(vkCreateBuffer(device, INFO(BufferCreateInfo, BUFFER_CREATE_INFO, .size = ALLOCATION_SIZE, .usage = usage),
                       NULL, &buffer));
  CHECK(vkBindBufferMemory(device, buffer, memory, 0));
  CHECK(vkMapMemory(device, memory, 0, ALLOCATION_SIZE, 0, data));
  return buffer;
}

static VkImageAspectFlags get_aspect(const Resource *resource) {
  return resource->format == VK_FORMAT_D32_SFLOAT ? VK_IMAGE_ASPECT_DEPTH_BIT : VK_IMAGE_ASPECT_COLOR_BIT;
}

// lavapipe ignores image layouts, so every image is used as GENERAL with no transition.
static VkImageView create_image(const Resource *resource, VkImageUsageFlags usage, VkImage *image) {
  VkImageViewType type = resource->view_type;
  int is_1d = type == VK_IMAGE_VIEW_TYPE_1D || type == VK_IMAGE_VIEW_TYPE_1D_ARRAY;
  int is_cube = type == VK_IMAGE_VIEW_TYPE_CUBE || type == VK_IMAGE_VIEW_TYPE_CUBE_ARRAY;
  VkImageType image_type = is_1d ? VK_IMAGE_TYPE_1D : type == VK_IMAGE_VIEW_TYPE_3D ? VK_IMAGE_TYPE_3D : VK_IMAGE_TYPE_2D;
  CHECK(vkCreateImage(device,
                      INFO(ImageCreateInfo, IMAGE_CREATE_INFO, .flags = is_cube * VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT,
                           .imageType = image_type, .format = resource->format,
                           .extent = {resource->width, resource->height, resource->depth},
                           .mipLevels = resource->level_count, .arrayLayers = resource->layer_count, .samples = 1,
                           .usage = usage),
                      NULL, image));
  CHECK(vkBindImageMemory(device, *image, allocate_memory(), 0));
  VkImageSubresourceRange range = {get_aspect(resource), 0, resource->level_count, 0, resource->layer_count};
  VkImageView view;
  CHECK(vkCreateImageView(device,
                          INFO(ImageViewCreateInfo, IMAGE_VIEW_CREATE_INFO, .image = *image, .viewType = type,
                               .format = resource->format, .subresourceRange = range),
                          NULL, &view));
  return view;
}

static uint32_t get_level_extent(uint32_t extent, uint32_t level) { return extent >> level ? extent >> level : 1; }

static VkDescriptorImageInfo create_texture(const Resource *resource, VkBuffer texels) {
  VkImage image;
  int is_depth = get_aspect(resource) == VK_IMAGE_ASPECT_DEPTH_BIT;
  VkImageUsageFlags usage = VK_IMAGE_USAGE_TRANSFER_DST_BIT | VK_IMAGE_USAGE_SAMPLED_BIT;
  usage |= is_depth ? 0 : VK_IMAGE_USAGE_STORAGE_BIT;
  VkDescriptorImageInfo info = {.imageView = create_image(resource, usage, &image), .imageLayout = VK_IMAGE_LAYOUT_GENERAL};
  VkBufferImageCopy copy = {.imageSubresource = {get_aspect(resource), 0, 0, resource->layer_count}};
  for (uint32_t level = 0; level < resource->level_count; level++) {
    VkExtent3D extent = {get_level_extent(resource->width, level), get_level_extent(resource->height, level),
                         get_level_extent(resource->depth, level)};
    copy.imageSubresource.mipLevel = level;
    copy.imageExtent = extent;
    vkCmdCopyBufferToImage(commands, texels, image, VK_IMAGE_LAYOUT_GENERAL, 1, &copy);
    copy.bufferOffset += extent.width * extent.height * extent.depth * resource->layer_count * (is_depth ? 4 : 16);
  }
  uint32_t filter = resource->filter, mode = resource->address_mode;
  CHECK(vkCreateSampler(device,
                        INFO(SamplerCreateInfo, SAMPLER_CREATE_INFO, .magFilter = filter, .minFilter = filter,
                             .mipmapMode = filter, .addressModeU = mode, .addressModeV = mode, .addressModeW = mode,
                             .compareEnable = is_depth, .compareOp = resource->compare_op, .maxLod = VK_LOD_CLAMP_NONE),
                        NULL, &info.sampler));
  return info;
}

static void bind_resource(VkDescriptorSet set, uint32_t binding, const Resource *resource, const char *path) {
  void *data;
  VkDescriptorBufferInfo buffer_info = {.buffer = create_buffer(&data)};
  buffer_info.range = read_file(path, data, ALLOCATION_SIZE);
  VkDescriptorImageInfo image_info = {0};
  VkBufferView buffer_view = VK_NULL_HANDLE;
  if (resource->descriptor_type == VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER)
    CHECK(vkCreateBufferView(device,
                             INFO(BufferViewCreateInfo, BUFFER_VIEW_CREATE_INFO, .buffer = buffer_info.buffer,
                                  .format = resource->format, .range = buffer_info.range),
                             NULL, &buffer_view));
  else if (resource->level_count)
    image_info = create_texture(resource, buffer_info.buffer);
  vkUpdateDescriptorSets(device, 1,
                         INFO(WriteDescriptorSet, WRITE_DESCRIPTOR_SET, .dstSet = set, .dstBinding = binding,
                              .descriptorCount = 1, .descriptorType = resource->descriptor_type,
                              .pImageInfo = &image_info, .pBufferInfo = &buffer_info, .pTexelBufferView = &buffer_view),
                         0, NULL);
}

static VkPipelineLayout bind_resources(const char *push_constant_path, uint32_t count, char **descriptions) {
  Resource resources[MAX_RESOURCE_COUNT];
  VkDescriptorSetLayoutBinding bindings[MAX_RESOURCE_COUNT];
  VkDescriptorPoolSize pool_sizes[MAX_RESOURCE_COUNT];
  for (uint32_t index = 0; index < count; index++) {
    uint32_t *fields = (uint32_t *)&resources[index];
    for (size_t field = 0; field < sizeof(Resource) / sizeof(uint32_t); field++)
      fields[field] = strtoul(descriptions[index], &descriptions[index], 10);
    bindings[index] = (VkDescriptorSetLayoutBinding){index, fields[0], 1, VK_SHADER_STAGE_FRAGMENT_BIT, NULL};
    pool_sizes[index] = (VkDescriptorPoolSize){fields[0], 1};
  }
  VkDescriptorSetLayout set_layout;
  VkDescriptorPool pool;
  VkDescriptorSet set;
  VkPipelineLayout layout;
  VkPushConstantRange range = {VK_SHADER_STAGE_FRAGMENT_BIT, 0, PUSH_CONSTANT_SIZE};
  CHECK(vkCreateDescriptorSetLayout(device,
                                    INFO(DescriptorSetLayoutCreateInfo, DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                         .bindingCount = count, .pBindings = bindings),
                                    NULL, &set_layout));
  CHECK(vkCreateDescriptorPool(device,
                               INFO(DescriptorPoolCreateInfo, DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 1,
                                    .poolSizeCount = count, .pPoolSizes = pool_sizes),
                               NULL, &pool));
  CHECK(vkAllocateDescriptorSets(device,
                                 INFO(DescriptorSetAllocateInfo, DESCRIPTOR_SET_ALLOCATE_INFO, .descriptorPool = pool,
                                      .descriptorSetCount = 1, .pSetLayouts = &set_layout),
                                 &set));
  CHECK(vkCreatePipelineLayout(device,
                               INFO(PipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1,
                                    .pSetLayouts = &set_layout, .pushConstantRangeCount = 1, .pPushConstantRanges = &range),
                               NULL, &layout));
  for (uint32_t index = 0; index < count; index++) bind_resource(set, index, &resources[index], descriptions[index] + 1);
  char push_constants[PUSH_CONSTANT_SIZE] = {0};
  read_file(push_constant_path, push_constants, PUSH_CONSTANT_SIZE);
  vkCmdPushConstants(commands, layout, range.stageFlags, 0, PUSH_CONSTANT_SIZE, push_constants);
  vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, layout, 0, 1, &set, 0, NULL);
  return layout;
}

static VkPipelineShaderStageCreateInfo load_stage(VkShaderStageFlagBits stage, const char *path) {
  static uint32_t words[ALLOCATION_SIZE / 4];
  size_t size = read_file(path, words, sizeof words);
  VkShaderModule module;
  CHECK(vkCreateShaderModule(device, INFO(ShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO, .codeSize = size, .pCode = words),
                             NULL, &module));
  return *INFO(PipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = stage, .module = module,
               .pName = "main");
}

static void bind_pipeline(char **shader_paths, VkPipelineLayout layout, VkRect2D area) {
  VkPipelineShaderStageCreateInfo stages[] = {load_stage(VK_SHADER_STAGE_VERTEX_BIT, shader_paths[0]),
                                              load_stage(VK_SHADER_STAGE_FRAGMENT_BIT, shader_paths[1])};
  VkViewport viewport = {0, 0, area.extent.width, area.extent.height, 0, 1};
  VkPipelineColorBlendAttachmentState blend = {.colorWriteMask = 0xF};
  VkGraphicsPipelineCreateInfo *info = INFO(
      GraphicsPipelineCreateInfo, GRAPHICS_PIPELINE_CREATE_INFO, .stageCount = 2, .pStages = stages, .layout = layout,
      .pNext = INFO(PipelineRenderingCreateInfo, PIPELINE_RENDERING_CREATE_INFO, .colorAttachmentCount = 1,
                    .pColorAttachmentFormats = &TARGET_FORMAT),
      .pVertexInputState = INFO(PipelineVertexInputStateCreateInfo, PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO),
      .pInputAssemblyState = INFO(PipelineInputAssemblyStateCreateInfo, PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
                                  .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST),
      .pViewportState = INFO(PipelineViewportStateCreateInfo, PIPELINE_VIEWPORT_STATE_CREATE_INFO, .viewportCount = 1,
                             .pViewports = &viewport, .scissorCount = 1, .pScissors = &area),
      .pRasterizationState =
          INFO(PipelineRasterizationStateCreateInfo, PIPELINE_RASTERIZATION_STATE_CREATE_INFO, .lineWidth = 1),
      .pMultisampleState =
          INFO(PipelineMultisampleStateCreateInfo, PIPELINE_MULTISAMPLE_STATE_CREATE_INFO, .rasterizationSamples = 1),
      .pColorBlendState = INFO(PipelineColorBlendStateCreateInfo, PIPELINE_COLOR_BLEND_STATE_CREATE_INFO,
                               .attachmentCount = 1, .pAttachments = &blend));
  VkPipeline pipeline;
  CHECK(vkCreateGraphicsPipelines(device, VK_NULL_HANDLE, 1, info, NULL, &pipeline));
  vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, pipeline);
}

static void begin_commands(void) {
  VkInstance instance;
  VkPhysicalDevice physical_device;
  VkCommandPool pool;
  VkApplicationInfo *application = INFO(ApplicationInfo, APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3);
  VkDeviceQueueCreateInfo *queue =
      INFO(DeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1});
  CHECK(vkCreateInstance(INFO(InstanceCreateInfo, INSTANCE_CREATE_INFO, .pApplicationInfo = application), NULL, &instance));
  CHECK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical_device));
  CHECK(vkCreateDevice(physical_device,
                       INFO(DeviceCreateInfo, DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = queue),
                       NULL, &device));
  CHECK(vkCreateCommandPool(device, INFO(CommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO), NULL, &pool));
  CHECK(vkAllocateCommandBuffers(
      device, INFO(CommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool, .commandBufferCount = 1),
      &commands));
  CHECK(vkBeginCommandBuffer(commands, INFO(CommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO)));
}

static void submit_commands(void) {
  VkQueue queue;
  CHECK(vkEndCommandBuffer(commands));
  vkGetDeviceQueue(device, 0, 0, &queue);
  CHECK(vkQueueSubmit(queue, 1, INFO(SubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands),
                      VK_NULL_HANDLE));
  CHECK(vkQueueWaitIdle(queue));
}

static void insert_barrier(void) {
  VkMemoryBarrier *barrier = INFO(MemoryBarrier, MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                  .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT);
  VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  vkCmdPipelineBarrier(commands, stages, stages, 0, 1, barrier, 0, NULL, 0, NULL);
}

int main(int argc, char **argv) {
  if (argc < 6 || argc > 6 + MAX_RESOURCE_COUNT) return 2;
  uint32_t width = atoi(argv[3]), height = atoi(argv[4]);
  VkRect2D area = {{0, 0}, {width, height}};
  begin_commands();
  bind_pipeline(&argv[1], bind_resources(argv[5], argc - 6, &argv[6]), area);
  insert_barrier();

  VkImage target;
  Resource description = {0, VK_IMAGE_VIEW_TYPE_2D, TARGET_FORMAT, width, height, 1, 1, 1, 0, 0, 0};
  VkImageView view = create_image(&description, VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT, &target);
  VkRenderingAttachmentInfo *attachment =
      INFO(RenderingAttachmentInfo, RENDERING_ATTACHMENT_INFO, .imageView = view, .imageLayout = VK_IMAGE_LAYOUT_GENERAL,
           .loadOp = VK_ATTACHMENT_LOAD_OP_CLEAR, .clearValue.color.float32 = {NAN, NAN, NAN, NAN});
  vkCmdBeginRendering(commands, INFO(RenderingInfo, RENDERING_INFO, .renderArea = area, .layerCount = 1,
                                     .colorAttachmentCount = 1, .pColorAttachments = attachment));
  vkCmdDraw(commands, 3, 1, 0, 0);
  vkCmdEndRendering(commands);
  insert_barrier();

  void *pixels;
  VkBufferImageCopy copy = {.imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1}, .imageExtent = {width, height, 1}};
  vkCmdCopyImageToBuffer(commands, target, VK_IMAGE_LAYOUT_GENERAL, create_buffer(&pixels), 1, &copy);
  submit_commands();
  return fwrite(pixels, 4 * sizeof(float), width * height, stdout) != width * height;
}
