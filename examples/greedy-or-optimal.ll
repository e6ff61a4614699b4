; ((a + b) << 2) + (c + d) has two covers. Compare -isel=greedy with -isel=optimal.
define amdgpu_ps float @main(i32 %a, i32 %b, i32 %c, i32 %d) {
  %index = add i32 %a, %b
  %offset = shl i32 %index, 2
  %base = add i32 %c, %d
  %address = add i32 %offset, %base
  %r = bitcast i32 %address to float
  ret float %r
}
