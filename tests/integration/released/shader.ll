; A model-written shader for `irlower render`. It tints a texture with the vertex colours, adds
; rings around a point, and kills the pixels nearest to that point.
;   irlower render examples/triangle.ll --scene examples/triangle.toml -o triangle.png

define amdgpu_ps void @triangle(<8 x i32> inreg %image, <4 x i32> inreg %sampler,
                                <4 x i32> inreg %buffer, i32 inreg %prim, <2 x float> %ij) {
  %i = extractelement <2 x float> %ij, i32 0
  %j = extractelement <2 x float> %ij, i32 1

  ; Attribute 0 is the colour, and attribute 1 the texture coordinates.
  %r.p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %prim)
  %r.i = call float @llvm.amdgcn.interp.inreg.p10(float %r.p, float %i, float %r.p)
  %r = call float @llvm.amdgcn.interp.inreg.p2(float %r.p, float %j, float %r.i)
  %g.p = call float @llvm.amdgcn.lds.param.load(i32 1, i32 0, i32 %prim)
  %g.i = call float @llvm.amdgcn.interp.inreg.p10(float %g.p, float %i, float %g.p)
  %g = call float @llvm.amdgcn.interp.inreg.p2(float %g.p, float %j, float %g.i)
  %b.p = call float @llvm.amdgcn.lds.param.load(i32 2, i32 0, i32 %prim)
  %b.i = call float @llvm.amdgcn.interp.inreg.p10(float %b.p, float %i, float %b.p)
  %b = call float @llvm.amdgcn.interp.inreg.p2(float %b.p, float %j, float %b.i)
  %u.p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 1, i32 %prim)
  %u.i = call float @llvm.amdgcn.interp.inreg.p10(float %u.p, float %i, float %u.p)
  %u = call float @llvm.amdgcn.interp.inreg.p2(float %u.p, float %j, float %u.i)
  %v.p = call float @llvm.amdgcn.lds.param.load(i32 1, i32 1, i32 %prim)
  %v.i = call float @llvm.amdgcn.interp.inreg.p10(float %v.p, float %i, float %v.p)
  %v = call float @llvm.amdgcn.interp.inreg.p2(float %v.p, float %j, float %v.i)
  %texel = call float @llvm.amdgcn.image.sample.2d.f32.f32(i32 1, float %u, float %v,
      <8 x i32> %image, <4 x i32> %sampler, i1 false, i32 0, i32 0)

  ; The constants are the point, the hole's radius and the rings' frequency.
  %centre.u = call float @llvm.amdgcn.s.buffer.load.f32(<4 x i32> %buffer, i32 0, i32 0)
  %centre.v = call float @llvm.amdgcn.s.buffer.load.f32(<4 x i32> %buffer, i32 4, i32 0)
  %radius = call float @llvm.amdgcn.s.buffer.load.f32(<4 x i32> %buffer, i32 8, i32 0)
  %frequency = call float @llvm.amdgcn.s.buffer.load.f32(<4 x i32> %buffer, i32 12, i32 0)
  %du = fsub float %u, %centre.u
  %dv = fsub float %v, %centre.v
  %du2 = fmul float %du, %du
  %squared = call float @llvm.fma.f32(float %dv, float %dv, float %du2)
  %distance = call float @llvm.sqrt.f32(float %squared)
  %outside = fcmp ogt float %distance, %radius
  call void @llvm.amdgcn.kill(i1 %outside)

  %turns = fmul float %distance, %frequency
  %wave = call float @llvm.amdgcn.cos.f32(float %turns)
  %fade = fdiv float %radius, %distance
  %crest = call float @llvm.maxnum.f32(float %wave, float 0.0)
  %ring = fmul float %crest, %fade
  %out.r = call float @llvm.fma.f32(float %r, float %texel, float %ring)
  %out.g = call float @llvm.fma.f32(float %g, float %texel, float %ring)
  %out.b = call float @llvm.fma.f32(float %b, float %texel, float %ring)
  call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float %out.r, float %out.g, float %out.b,
                                 float 1.0, i1 true, i1 true)
  ret void
}
