; The cheapest cover is not the one with the first matching tile at the root.
; RUN: irlower -isel=greedy -verify-machineinstrs %s | FileCheck %s --check-prefix=GREEDY
; RUN: irlower -isel=optimal -verify-machineinstrs %s | FileCheck %s --check-prefix=OPTIMAL

; GREEDY-LABEL: main:
; GREEDY-COUNT-2: v_add_nc_u32
; GREEDY: v_lshl_add_u32
; OPTIMAL-LABEL: main:
; OPTIMAL: v_add_lshl_u32 v0, v0, v1, 2
; OPTIMAL: v_add3_u32 v0, v2, v3, v0
define amdgpu_ps float @main(i32 %a, i32 %b, i32 %c, i32 %d) {
  %index = add i32 %a, %b
  %offset = shl i32 %index, 2
  %base = add i32 %c, %d
  %address = add i32 %offset, %base
  %r = bitcast i32 %address to float
  ret float %r
}
