; The loop's two exit blocks hold no copies after allocation, so the loop accumulates no mask for them.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s -o - | FileCheck %s

; CHECK-NOT: s_and_not1
; CHECK: s_or_b32 exec_lo, exec_lo,
define amdgpu_ps float @main(float %start, float %limit) {
entry:
  br label %header
header:
  %x = phi float [%start, %entry], [%next, %latch]
  %is_small = fcmp olt float %x, %limit
  br i1 %is_small, label %body, label %exit
body:
  %square = fmul float %x, %x
  %is_large = fcmp ogt float %square, 100.0
  br i1 %is_large, label %exit, label %latch
latch:
  %next = fadd float %square, 1.0
  br label %header
exit:
  ret float %x
}
