; A multiply and an add fuse only with the contract flag, and a clamp is a modifier.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: fused:
; CHECK: v_fma_f32 v0, v0, v1, v2
define amdgpu_ps float @fused(float %a, float %b, float %c) {
  %product = fmul contract float %a, %b
  %r = fadd contract float %product, %c
  ret float %r
}

; CHECK-LABEL: clamped:
; CHECK: v_mul_f32_e32 v0, v0, v1
; CHECK: v_add_f32_e64 v0, v0, v2 clamp
define amdgpu_ps float @clamped(float %a, float %b, float %c) {
  %product = fmul float %a, %b
  %sum = fadd float %product, %c
  %low = call float @llvm.maxnum.f32(float %sum, float 0.0)
  %r = call float @llvm.minnum.f32(float %low, float 1.0)
  ret float %r
}
