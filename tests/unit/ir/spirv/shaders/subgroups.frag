#version 460
// Model-written: subgroup and quad operations, and AMD's extensions.
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_quad : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require
#extension GL_AMD_shader_ballot : require
#extension GL_AMD_shader_trinary_minmax : require
#extension GL_AMD_gcn_shader : require
layout(binding = 0) uniform Constants { uint lane; };
layout(location = 0) out vec4 color;
layout(location = 1) out uvec4 results;
layout(location = 2) out uvec4 masks;

void main() {
    uvec2 n = uvec2(gl_FragCoord.xy);
    vec3 p = gl_FragCoord.xyz;
    results = uvec4(subgroupExclusiveAdd(n.x), subgroupClusteredXor(n.y, 8), subgroupMax(n.x), subgroupShuffleXor(n.y, 5));
    masks = subgroupBallot(n.x > 1u) & gl_SubgroupLeMask;
    masks.z = subgroupBallotInclusiveBitCount(masks) + subgroupShuffle(n.x, subgroupBroadcastFirst(gl_SubgroupInvocationID));
    masks.w = uint(subgroupElect()) + uint(subgroupAllEqual(n)) + uint(subgroupAnd(n.y > 2u)) + writeInvocationAMD(n.x, lane, 3u);
    color = vec4(subgroupQuadSwapDiagonal(p.x), subgroupQuadBroadcast(p.y, 2), cubeFaceCoordAMD(p));
    color.w += mid3(p.x, p.y, p.z) + float(subgroupInclusiveMin(double(p.z)));
}
