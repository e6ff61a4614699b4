; A divergent compare writes a lane mask, and a uniform one SCC.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: divergent:
; CHECK: v_cmp_lt_f32_e32 vcc_lo, v0, v1
; CHECK: v_cndmask_b32_e32 v0, v2, v1, vcc_lo
define amdgpu_ps float @divergent(float %a, float %b, float %c) {
  %less = fcmp olt float %a, %b
  %r = select i1 %less, float %b, float %c
  ret float %r
}

; CHECK-LABEL: uniform:
; CHECK: s_cmp_lt_u32 s0, s1
; CHECK: s_cselect_b32 s0, s1, s2
define amdgpu_ps i32 @uniform(i32 inreg %a, i32 inreg %b, i32 inreg %c) {
  %less = icmp ult i32 %a, %b
  %r = select i1 %less, i32 %b, i32 %c
  ret i32 %r
}
