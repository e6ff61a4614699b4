; mov.dpp8 is hoisted out of a divergent loop, to where more lanes are active.
; GPU: gfx1100
define amdgpu_ps float @main(i32 %x, i32 %limit) {
entry:
  %count = and i32 %limit, 3
  br label %loop
loop:
  %index = phi i32 [ 0, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %total, %loop ]
  %moved = call i32 @llvm.amdgcn.mov.dpp8.i32(i32 %x, i32 1)
  %total = add i32 %sum, %moved
  %next = add i32 %index, 1
  %again = icmp ult i32 %index, %count
  br i1 %again, label %loop, label %exit
exit:
  %result = bitcast i32 %total to float
  ret float %result
}
