; Only the channels that are used are sampled.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: green:
; CHECK: image_sample_lz v0, v[0:1], s[0:7], s[8:11] dmask:0x2 dim:SQ_RSRC_IMG_2D
define amdgpu_ps float @green(<8 x i32> inreg %image, <4 x i32> inreg %sampler, float %u, float %v) {
  %texel = call <4 x float> @llvm.amdgcn.image.sample.lz.2d.v4f32.f32(i32 15, float %u, float %v, <8 x i32> %image, <4 x i32> %sampler, i1 false, i32 0, i32 0)
  %r = extractelement <4 x float> %texel, i32 1
  ret float %r
}
