; A high half of -0 in a uniform <2 x half> becomes +0.
; GPU: gfx1100
define amdgpu_ps <2 x half> @main(half inreg %low) {
  %result = insertelement <2 x half> <half poison, half -0.0>, half %low, i32 0
  ret <2 x half> %result
}
