; An atomic returns the old value only if it is used; the offset folds into the address.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: unused:
; CHECK: v_mov_b32_e32 v1, 0
; CHECK: global_atomic_add_u32 v1, v0, s[0:1] offset:16
define amdgpu_ps void @unused(ptr addrspace(1) inreg %p, i32 %x) {
  %q = getelementptr i32, ptr addrspace(1) %p, i32 4
  %old = atomicrmw add ptr addrspace(1) %q, i32 %x syncscope("agent") monotonic
  ret void
}

; CHECK-LABEL: used:
; CHECK: ds_max_rtn_u32 v0, v0, v1
define amdgpu_ps float @used(ptr addrspace(3) %p, i32 %x) {
  %old = atomicrmw umax ptr addrspace(3) %p, i32 %x syncscope("workgroup") monotonic
  %r = bitcast i32 %old to float
  ret float %r
}
