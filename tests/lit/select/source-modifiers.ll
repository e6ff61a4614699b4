; fneg and fabs cost no instruction, for f32, f16 and packed f16.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: single:
; CHECK: v_fma_f32 v0, -v0, |v1|, -|v2|
; CHECK-LABEL: narrow:
; CHECK: v_mul_f16_e64 v0, -v0, |v1|
; CHECK-LABEL: packed:
; CHECK: v_pk_mul_f16 v0, v0, v1 neg_lo:[0,1] neg_hi:[0,1]
define amdgpu_ps float @single(float %a, float %b, float %c) {
  %x = fneg float %a
  %y = call float @llvm.fabs.f32(float %b)
  %size = call float @llvm.fabs.f32(float %c)
  %z = fneg float %size
  %r = call float @llvm.fma.f32(float %x, float %y, float %z)
  ret float %r
}

define amdgpu_ps half @narrow(half %a, half %b) {
  %x = fneg half %a
  %y = call half @llvm.fabs.f16(half %b)
  %r = fmul half %x, %y
  ret half %r
}

define amdgpu_ps <2 x half> @packed(<2 x half> %a, <2 x half> %b) {
  %y = fneg <2 x half> %b
  %r = fmul <2 x half> %a, %y
  ret <2 x half> %r
}
