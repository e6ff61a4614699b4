#version 460
// Model-written: buffer layouts, narrow and wide types, atomics, buffer addresses and scratch.
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_KHR_memory_scope_semantics : require
layout(buffer_reference) buffer Node;
layout(buffer_reference, scalar) buffer Node { Node next; vec3 value; uint count; };
struct Item { f16vec3 half_vector; uint8_t byte; dvec2 wide; };
layout(binding = 0, scalar) uniform Constants { layout(row_major) mat3x2 matrices[2]; Item item; uint16_t shorts[8]; };
layout(binding = 1, scalar) coherent buffer Storage { uint counter; uint64_t wide_counter; Item items[]; };
layout(binding = 2, r32ui) uniform uimage2DArray counts;
layout(binding = 3, rgba8) uniform imageCube faces;
layout(binding = 4, r32i) uniform iimageBuffer texels;
layout(push_constant) uniform Push { Node first; vec4 table[4]; };
layout(location = 0) flat in ivec4 n;
layout(location = 0) out vec4 color;
layout(location = 1) out uvec4 results;

void main() {
    float large[80];
    for (int i = 0; i < 80; i++) large[i] = float(i * n.x);
    const float weights[20] = float[](1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20);
    color = vec4(matrices[n.x & 1][n.y & 1], large[n.z & 63], weights[n.w & 15]) + table[n.x & 3];
    color.xyz += first.next.value + first[n.y & 3].value + imageLoad(faces, n.xyz).xyz;
    items[n.x & 7] = item;
    imageStore(faces, n.zyx + 1, color);
    results.x = atomicAdd(counter, 1u) + atomicCompSwap(first.count, 1u, 2u) + uint(atomicMax(wide_counter, 7ul));
    memoryBarrier();
    results.y = imageAtomicCompSwap(counts, n.xyz, 1u, 2u) + imageAtomicMin(texels, n.x, n.y);
    results.z = items.length() + shorts[n.z & 7];
    results.w = atomicLoad(counter, gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquire);
}
