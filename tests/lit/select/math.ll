; With afn, a division uses the reciprocal. The sine instruction takes revolutions.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: divide:
; CHECK: v_rcp_f32_e32 v1, v1
; CHECK: v_mul_f32_e32 v0, v0, v1
define amdgpu_ps float @divide(float %a, float %b) {
  %r = fdiv afn float %a, %b
  ret float %r
}

; CHECK-LABEL: sine:
; CHECK: v_mul_f32_e32 v0, 0.15915494, v0
; CHECK: v_sin_f32_e32 v0, v0
define amdgpu_ps float @sine(float %x) {
  %r = call float @llvm.sin.f32(float %x)
  ret float %r
}
