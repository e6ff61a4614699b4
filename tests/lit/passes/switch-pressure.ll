; Each test of a divergent switch is emitted where it is used, so one lane mask serves them all.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s -o - | FileCheck %s

; CHECK: v_cmp_eq_u32_e32 vcc_lo, 1,
; CHECK: global_store_b32
; CHECK: v_cmp_eq_u32_e32 vcc_lo, 2,
define amdgpu_ps void @main(ptr addrspace(1) inreg %pointer, i32 %selector, i32 %value) {
entry:
  switch i32 %selector, label %exit [i32 1, label %first  i32 2, label %second]
first:
  store i32 %selector, ptr addrspace(1) %pointer
  br label %exit
second:
  store volatile i32 %value, ptr addrspace(1) %pointer
  br label %exit
exit:
  ret void
}
