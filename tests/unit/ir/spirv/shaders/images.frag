#version 460
// Model-written: every image dimension, operand and query.
#extension GL_ARB_sparse_texture2 : require
#extension GL_ARB_sparse_texture_clamp : require
#extension GL_EXT_nonuniform_qualifier : require
#extension GL_AMD_texture_gather_bias_lod : require
layout(binding = 0) uniform sampler1D line;
layout(binding = 1) uniform sampler1DArray lines;
layout(binding = 2) uniform sampler2D plane;
layout(binding = 3) uniform sampler2DArrayShadow shadows;
layout(binding = 4) uniform sampler3D volume;
layout(binding = 5) uniform samplerCubeArray cubes;
layout(binding = 6) uniform sampler2DMS multisampled;
layout(binding = 7) uniform samplerBuffer texels;
layout(binding = 8) uniform isampler2D integers;
layout(binding = 9, input_attachment_index = 0) uniform subpassInputMS attachment;
layout(binding = 10) uniform sampler samplers[2];
layout(binding = 11) uniform texture2D textures[];
layout(location = 0) in vec4 p;
layout(location = 1) flat in ivec4 n;
layout(push_constant) uniform Push { int index; };
layout(location = 0) out vec4 color[6];

void main() {
    color[0] = texture(line, p.x, p.y) + textureGrad(lines, p.xy, p.z, p.w) + texelFetch(lines, n.xy, n.z);
    color[1] = textureProjOffset(plane, p, ivec2(1, -2)) + textureGradClampARB(plane, p.xy, p.zw, p.wz, p.x)
        + textureGatherOffsets(plane, p.xy, ivec2[](ivec2(0), ivec2(1), ivec2(-2, 3), ivec2(4, 0)), 2)
        + textureGatherLodAMD(plane, p.xy, p.z) + textureGatherOffset(integers, p.xy, n.xy);
    color[2] = texture(shadows, p) + textureGather(shadows, p.xyz, p.w) + textureLodOffset(volume, p.xyz, p.w, ivec3(1))
        + textureGrad(cubes, p, p.yzx, p.zxy) + textureQueryLod(cubes, p.xyz).xyxy;
    color[3] = texelFetch(multisampled, n.xy, n.z) + texelFetch(texels, n.x) + subpassLoad(attachment, n.y)
        + vec4(textureSize(cubes, n.x), textureSize(texels)) + textureSamples(multisampled) + textureQueryLevels(lines);
    vec4 texel;
    color[4] = sparseTexelsResidentARB(sparseTextureARB(plane, p.xy, texel)) ? texel : vec4(1.0);
    color[5] = texture(sampler2D(textures[index], samplers[1]), p.xy)
        + textureLod(nonuniformEXT(sampler2D(textures[n.w], samplers[0])), p.xy, 0.0);
}
