; SCC is taken from an s_xor of lane masks, whose bits for inactive lanes differ.
; GPU: gfx1100
define amdgpu_ps float @main(i32 inreg %a, float inreg %b) {
  %p = icmp ult i32 %a, 100
  %q = fcmp olt float %b, 0.5
  %same = icmp eq i1 %p, %q
  %extended = sext i1 %same to i32
  %result = bitcast i32 %extended to float
  ret float %result
}
