; A 64-bit add passes a carry, and division by a constant is a multiplication.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: add:
; CHECK: v_add_co_u32 v0, vcc_lo, v0, v2
; CHECK: v_add_co_ci_u32_e32 v1, vcc_lo, v1, v3, vcc_lo
define amdgpu_ps <2 x float> @add(i64 %a, i64 %b) {
  %sum = add i64 %a, %b
  %r = bitcast i64 %sum to <2 x float>
  ret <2 x float> %r
}

; CHECK-LABEL: divide:
; CHECK: s_mul_hi_u32 s0, s0, 0xcccccccd
; CHECK: s_lshr_b32 s0, s0, 2
define amdgpu_ps i32 @divide(i32 inreg %n) {
  %r = udiv i32 %n, 5
  ret i32 %r
}
