; v_fma_mixlo_f16 adds +0, which turns a product of -0 into +0.
; GPU: gfx1030
define amdgpu_ps half @main(float %a, float %b) {
  %product = fmul float %a, %b
  %result = fptrunc float %product to half
  ret half %result
}
