; The first sample must not write the coordinates' registers, although its own lanes no longer need
; them: the other side of the branch reads those registers, and would have to wait for that sample.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s -o - | FileCheck %s

; CHECK: image_sample_lz
; CHECK-NOT: vmcnt
; CHECK: image_sample_lz
define amdgpu_ps float @main(<8 x i32> inreg %first, <8 x i32> inreg %second, <4 x i32> inreg %sampler, float %u, float %v) {
entry:
  %is_left = fcmp olt float %u, 0.5
  br i1 %is_left, label %left, label %right
left:
  %a = call float @llvm.amdgcn.image.sample.lz.2d.f32.f32(i32 1, float %u, float %v, <8 x i32> %first, <4 x i32> %sampler, i1 0, i32 0, i32 0)
  br label %exit
right:
  %b = call float @llvm.amdgcn.image.sample.lz.2d.f32.f32(i32 1, float %u, float %v, <8 x i32> %second, <4 x i32> %sampler, i1 0, i32 0, i32 0)
  br label %exit
exit:
  %result = phi float [%a, %left], [%b, %right]
  %sum = fadd float %result, 1.0
  ret float %sum
}
