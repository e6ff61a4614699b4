; fsub 0.0, x becomes a neg modifier, which gives -0 for +0.
; GPU: gfx1100
define amdgpu_ps float @main(float %x, float %y) {
  %difference = fsub float 0.0, %x
  %result = fmul float %difference, %y
  ret float %result
}
