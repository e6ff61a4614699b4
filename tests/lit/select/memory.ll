; A constant offset folds into the address, and a uniform base stays in SGPRs.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: uniform:
; CHECK: s_load_b32 s0, s[0:1], 0x10
define amdgpu_ps i32 @uniform(ptr addrspace(4) inreg %p) {
  %q = getelementptr i32, ptr addrspace(4) %p, i32 4
  %r = load i32, ptr addrspace(4) %q
  ret i32 %r
}

; CHECK-LABEL: divergent:
; CHECK: global_load_b32 v0, v0, s[0:1] offset:8
define amdgpu_ps float @divergent(ptr addrspace(1) inreg %p, i32 %offset) {
  %wide = zext i32 %offset to i64
  %q = getelementptr i8, ptr addrspace(1) %p, i64 %wide
  %field = getelementptr i8, ptr addrspace(1) %q, i64 8
  %r = load float, ptr addrspace(1) %field
  ret float %r
}
