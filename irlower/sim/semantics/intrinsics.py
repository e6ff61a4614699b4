"""The `llvm.amdgcn` intrinsics that are defined as one instruction."""

# By the name after `llvm.amdgcn.`; `{f}` is the type of the first operand.
INTRINSIC_INSTRUCTIONS = {
    **{name: f"v_{name}_{{f}}" for name in "rcp rsq sqrt log sin cos fract".split()},
    **{name: f"v_{name}_f32" for name in "cubeid cubesc cubetc cubema".split()},
    **{name: f"v_{name.replace('.', '_')}_{{f}}" for name in (
        "frexp.mant div.fmas div.fixup rcp.legacy rsq.legacy rsq.clamp fma.legacy".split())},
    **{name: f"v_{name.replace('.', '_')}" for name in (
        "sad.u8 sad.hi.u8 sad.u16 msad.u8 cvt.pk.u8.f32 cvt.off.f32.i4".split())},
    "exp2": "v_exp_{f}", "fmed3": "v_med3_{f}", "fmul.legacy": "v_mul_legacy_f32",
    "fmad.ftz": "v_mad_{f}", "cvt.pkrtz": "v_cvt_pkrtz_f16_f32",
    "cvt.pknorm.i16": "v_cvt_pknorm_i16_f32", "cvt.pknorm.u16": "v_cvt_pknorm_u16_f32",
    "cvt.pk.i16": "v_cvt_pk_i16_i32", "cvt.pk.u16": "v_cvt_pk_u16_u32",
    "mulhi.u24": "v_mul_hi_u32_u24", "mulhi.i24": "v_mul_hi_i32_i24",
    "ubfe": "v_bfe_u32", "sbfe": "v_bfe_i32", "sffbh": "v_ffbh_i32", "perm": "v_perm_b32",
    "alignbyte": "v_alignbyte_b32", "lerp": "v_lerp_u8",
    "mbcnt.lo": "v_mbcnt_lo_u32_b32", "mbcnt.hi": "v_mbcnt_hi_u32_b32",
    "fdot2": "v_dot2_f32_f16", "fdot2.f16.f16": "v_dot2_f16_f16",
    "sdot2": "v_dot2_i32_i16", "udot2": "v_dot2_u32_u16", "sdot4": "v_dot4_i32_i8",
    "udot4": "v_dot4_u32_u8", "sdot8": "v_dot8_i32_i4", "udot8": "v_dot8_u32_u4",
}  # fmt: skip
