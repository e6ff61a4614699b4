; A ballot of a compare is that compare, and a lane of a scalar is that scalar.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: ballot:
; CHECK: v_cmp_eq_u32_e64 s0, v0, v1
define amdgpu_ps i32 @ballot(i32 %a, i32 %b) {
  %equal = icmp eq i32 %a, %b
  %r = call i32 @llvm.amdgcn.ballot.i32(i1 %equal)
  ret i32 %r
}

; CHECK-LABEL: scalar:
; CHECK: s_mov_b32 s0, s1
define amdgpu_ps i32 @scalar(i32 inreg %a, i32 inreg %b) {
  %r = call i32 @llvm.amdgcn.readlane.i32(i32 %b, i32 7)
  ret i32 %r
}
