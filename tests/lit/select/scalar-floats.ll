; Uniform float arithmetic is scalar on the GPUs that have the instructions.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s --check-prefix=VECTOR
; RUN: irlower -mcpu=gfx1150 -verify-machineinstrs %s | FileCheck %s --check-prefix=SCALAR

; VECTOR: v_mul_f32_e64 v{{[0-9]+}}, s0, s1
; SCALAR: s_mul_f32 [[PRODUCT:s[0-9]+]], s0, s1
; SCALAR: v_add_f32_e32 v0, [[PRODUCT]], v0
define amdgpu_ps float @scaled(float inreg %a, float inreg %b, float %x) {
  %product = fmul float %a, %b
  %r = fadd float %product, %x
  ret float %r
}
