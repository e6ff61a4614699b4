; v_fmac_f16 runs while MODE still rounds toward zero for the interpolation before it.
; GPU: gfx1030
define amdgpu_ps half @main(i32 inreg %primitives, float %j, float %sum) {
  %a = call half @llvm.amdgcn.interp.p2.f16(float %sum, float %j, i32 0, i32 0, i1 false, i32 %primitives)
  %b = call half @llvm.amdgcn.interp.p2.f16(float %sum, float %j, i32 1, i32 0, i1 false, i32 %primitives)
  %c = call half @llvm.amdgcn.interp.p2.f16(float %sum, float %j, i32 2, i32 0, i1 false, i32 %primitives)
  %result = call half @llvm.fma.f16(half %a, half %b, half %c)
  ret half %result
}
