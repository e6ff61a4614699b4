; As in llc's output, a block has a label if a branch leads to it, and else a comment.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK: count: ; @count
; CHECK-NEXT: ; %bb.0: ; %entry
; CHECK: [[LOOP:.LBB0_[0-9]+]]: ; %loop
; CHECK: s_{{c?}}branch{{[_a-z01]*}} [[LOOP]]
; CHECK: ; return to shader part epilog
; CHECK-NEXT: .Lfunc_end0:
define amdgpu_ps i32 @count(i32 inreg %n) {
entry:
  br label %loop
loop:
  %v = phi i32 [ 1, %entry ], [ %next, %loop ]
  %next = mul i32 %v, 3
  %again = icmp ult i32 %next, %n
  br i1 %again, label %loop, label %out
out:
  ret i32 %next
}
