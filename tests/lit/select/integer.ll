; Two operations become one instruction, on the unit that holds the operands.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: divergent:
; CHECK: v_lshl_add_u32 v0, v0, 2, v1
define amdgpu_ps float @divergent(i32 %a, i32 %b) {
  %scaled = shl i32 %a, 2
  %sum = add i32 %scaled, %b
  %r = bitcast i32 %sum to float
  ret float %r
}

; CHECK-LABEL: uniform:
; CHECK: s_lshl2_add_u32 s0, s0, s1
define amdgpu_ps i32 @uniform(i32 inreg %a, i32 inreg %b) {
  %scaled = shl i32 %a, 2
  %r = add i32 %scaled, %b
  ret i32 %r
}
