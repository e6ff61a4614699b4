#version 460
// Model-written: every interpolation mode, built-in input and kind of output.
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_fragment_shader_barycentric : require
#extension GL_ARB_shader_stencil_export : require
#extension GL_EXT_demote_to_helper_invocation : require
layout(location = 0) in vec2 smooth_input;
layout(location = 0, component = 2) in float packed_input;
layout(location = 2) noperspective centroid in vec2 linear_input;
layout(location = 3) sample in f16vec4 half_input;
layout(location = 4) flat in dvec3 wide_input;
layout(location = 6) pervertexEXT in vec2 vertices[];
layout(location = 7) flat in i16vec2 short_input;
layout(location = 8) in float array_input[2];
layout(location = 0, index = 0) out vec4 color;
layout(location = 0, index = 1) out vec4 blend;

void main() {
    if (packed_input < 0.1) demote;
    color = vec4(smooth_input, linear_input) + vec4(half_input) + vec4(wide_input.z, short_input, gl_ClipDistance[1]);
    blend.xy = vertices[1] * gl_BaryCoordEXT.y + vertices[2] * gl_BaryCoordNoPerspEXT.x + gl_PointCoord;
    blend.zw = interpolateAtOffset(smooth_input, linear_input) + interpolateAtSample(linear_input, gl_SampleID);
    blend.x += interpolateAtCentroid(array_input[gl_PrimitiveID & 1]) + fwidthCoarse(packed_input) + dFdy(gl_FragCoord.w);
    gl_FragDepth = gl_FrontFacing ? gl_SamplePosition.x : float(gl_Layer);
    gl_FragStencilRefARB = int(helperInvocationEXT());
    gl_SampleMask[0] = gl_SampleMaskIn[0];
}
