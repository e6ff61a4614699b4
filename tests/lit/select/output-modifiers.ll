; A scale folds into omod, and a packed conversion into v_fma_mix, only in a float mode that allows it.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: flushed:
; CHECK: v_add_f32_e64 v0, v0, v1 div:2
define amdgpu_ps float @flushed(float %a, float %b) "denormal-fp-math-f32"="preserve-sign" {
  %sum = fadd float %a, %b
  %r = fmul nsz float %sum, 0.5
  ret float %r
}

; CHECK-LABEL: denormals:
; CHECK: v_mul_f32_e32 v0, 0.5, v0
define amdgpu_ps float @denormals(float %a, float %b) {
  %sum = fadd float %a, %b
  %r = fmul nsz float %sum, 0.5
  ret float %r
}

; CHECK-LABEL: mixed:
; CHECK-NOT: s_round_mode
; CHECK: v_fma_mixlo_f16 [[PAIR:v[0-9]+]], v0, 1.0, v1
; CHECK: v_fma_mixhi_f16 [[PAIR]], v0, v1, v2
; CHECK: FloatMode: 252
define amdgpu_ps <2 x half> @mixed(float %a, float %b, float %c) "irlower-f16-round-to-zero"="true" {
  %low = fadd float %a, %b
  %high = call float @llvm.fma.f32(float %a, float %b, float %c)
  %r = call <2 x half> @llvm.amdgcn.cvt.pkrtz(float %low, float %high)
  ret <2 x half> %r
}

; CHECK-LABEL: nearest:
; CHECK: s_round_mode 0x0
; CHECK: v_add_f16
; CHECK: s_round_mode 0xc
define amdgpu_ps half @nearest(half %a, half %b) "irlower-f16-round-to-zero"="true" {
  %r = fadd half %a, %b
  ret half %r
}
