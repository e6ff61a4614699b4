; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; The defaults are set before the branch, in the registers that the sample then overwrites. So
; there is no else side, and no copy that would have to wait for the sample.

; CHECK: mov_b32
; CHECK: s_and_saveexec_b32
; CHECK: image_sample_l
; CHECK-NOT: mov_b32
; CHECK-NOT: s_and_not1_b32
; CHECK: s_endpgm
define amdgpu_ps void @main(<8 x i32> inreg %image, <4 x i32> inreg %sampler, float %u, float %v) {
entry:
  %scaled = fmul float %u, %v
  %wanted = fcmp ogt float %v, 0.5
  br i1 %wanted, label %sample, label %join
sample:
  %texel = call <3 x float> @llvm.amdgcn.image.sample.lz.2d(i32 7, float %u, float %v, <8 x i32> %image, <4 x i32> %sampler, i1 false, i32 0, i32 0)
  %red = extractelement <3 x float> %texel, i32 0
  %green = extractelement <3 x float> %texel, i32 1
  %blue = extractelement <3 x float> %texel, i32 2
  br label %join
join:
  %r = phi float [1.0, %entry], [%red, %sample]
  %g = phi float [0.5, %entry], [%green, %sample]
  %b = phi float [%scaled, %entry], [%blue, %sample]
  call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float %r, float %g, float %b, float %v, i1 true, i1 true)
  ret void
}
