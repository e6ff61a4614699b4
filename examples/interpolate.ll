; One f16 attribute, from the upper half of its parameter, with i negated.
define amdgpu_ps half @main(i32 inreg %primitives, float %i, float %j) {
  %p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %primitives)
  %minus_i = fneg float %i
  %sum = call float @llvm.amdgcn.interp.inreg.p10.f16(float %p, float %minus_i, float %p, i1 true)
  %value = call half @llvm.amdgcn.interp.inreg.p2.f16(float %p, float %j, float %sum, i1 true)
  ret half %value
}
