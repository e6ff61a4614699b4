"""Random control-flow graphs of nearly empty blocks.

Empty blocks exercise the EXEC and branch folding optimizations, and are rare in other random
shaders. Any block may branch to any other. Variables are allocas, so phis appear wherever the CFG
requires them.
"""

from random import Random

from irlower.target.subtarget import Target

_FUNCTION_HEADER = """\
define amdgpu_ps <2 x float> @main(<8 x i32> inreg %image, <4 x i32> inreg %sampler,
    i32 inreg %uniform, i32 %divergent, float %u, float %v) #0 {
entry:
  %x = alloca float, addrspace(5)
  %y = alloca float, addrspace(5)
  %flag = alloca i1, addrspace(5)
  %trips = alloca i32, addrspace(5)
  store float %u, ptr addrspace(5) %x
  store float %v, ptr addrspace(5) %y
  store i1 false, ptr addrspace(5) %flag
  store i32 0, ptr addrspace(5) %trips
  br label %b0
"""
# In these templates, `$` is replaced with a unique name prefix.
_LOAD_X, _LOAD_Y = "$x = load float, ptr addrspace(5) %x", "$y = load float, ptr addrspace(5) %y"
_STORE_X = "store float $r, ptr addrspace(5) %x"
_STATEMENTS = (
    *[()] * 9,
    ("store float 2.0, ptr addrspace(5) %x",),
    ("store float %v, ptr addrspace(5) %x",),
    ("store float 0.5, ptr addrspace(5) %y",),
    ("store i1 true, ptr addrspace(5) %flag",),
    (_LOAD_X, _LOAD_Y, "$r = fadd float $x, $y", _STORE_X),
    (_LOAD_X, _LOAD_Y, "store float $x, ptr addrspace(5) %y", "store float $y, ptr addrspace(5) %x"),
    (_LOAD_X, _LOAD_Y, "$r = fcmp olt float $x, $y", "store i1 $r, ptr addrspace(5) %flag"),
)
_SAMPLE = "$r = call float @llvm.amdgcn.image.sample{} <8 x i32> %image, <4 x i32> %sampler, i1 0, i32 0, i32 0)"
_SAMPLE_AND_KILL_STATEMENTS = (
    (_LOAD_X, _SAMPLE.format(".lz.1d(i32 1, float $x,"), _STORE_X),
    (_SAMPLE.format(".1d(i32 1, float %u,"), _STORE_X),
    (_LOAD_X, "$c = fcmp ult float $x, 0.75", "call void @llvm.amdgcn.kill(i1 $c)"),
    (_LOAD_Y, "$c = fcmp ult float $y, 0.75", "call void @llvm.amdgcn.wqm.demote(i1 $c)"),
    ("call void @llvm.amdgcn.kill(i1 false)",),
)
# These write inactive lanes, but no result depends on which lanes execute together.
_CALL, _STORE_Y = "call float @llvm.amdgcn", "store float $w, ptr addrspace(5) %y"
_STRICT_STATEMENTS = (
    (_LOAD_X, "$r = fadd float $x, 1.0", f"$w = {_CALL}.strict.wwm(float $r)", _STORE_Y, _STORE_X),
    (_LOAD_X, "$r = fmul float $x, 0.5", f"$w = {_CALL}.strict.wqm(float $r)", _STORE_Y, _STORE_X),
    (_LOAD_X, f"$w = {_CALL}.strict.wwm(float $x)", _STORE_Y),
    (_LOAD_Y, f"$r = {_CALL}.strict.wqm(float $y)", _STORE_X),
    (_LOAD_X, "$s = fadd float $x, 0.25", f"$w = {_CALL}.wqm(float $s)", _STORE_Y),
    (_LOAD_X, "$s = fadd float $x, 0.25", f"$r = {_CALL}.softwqm(float $s)", _STORE_X),
    (
        _LOAD_X,
        f"$s = {_CALL}.set.inactive(float $x, float 1.0)",
        "$t = fmul float $s, 3.0",
        f"$r = {_CALL}.strict.wwm(float $t)",
        _STORE_X,
    ),
    # A uniform loop value in a VGPR, and a value that an instruction requires in an SGPR.
    ("$t = load i32, ptr addrspace(5) %trips", "$r = uitofp i32 $t to float", _STORE_X),
    (
        _LOAD_X,
        "$i = call i32 @llvm.fptoui.sat(float $x)",
        "$o = and i32 $i, 12",
        f"$w = {_CALL}.raw.buffer.load(<4 x i32> %sampler, i32 0, i32 $o, i32 0)",
        _STORE_Y,
    ),
)
_INTERPOLATION = (
    _LOAD_X,
    f"$p = {_CALL}.lds.param.load(i32 1, i32 1, i32 0)",
    "$q = fmul float $p, 2.0",
    f"$w = {_CALL}.interp.inreg.p10(float $q, float $x, float $p)",
    _STORE_Y,
)
_RETURN = (
    _LOAD_X,
    _LOAD_Y,
    "$f = load i1, ptr addrspace(5) %flag",
    "$z = select i1 $f, float 3.0, float $y",
    "$a = insertelement <2 x float> poison, float $x, i32 0",
    "$b = insertelement <2 x float> $a, float $z, i32 1",
    "ret <2 x float> $b",
)


def generate_sparse_shader(seed: int, target: Target) -> str:
    random = Random(seed)
    last = random.randint(2, 9)
    statements: list[tuple[str, ...]] = [*_STATEMENTS]
    if random.random() < 0.5:
        statements += _SAMPLE_AND_KILL_STATEMENTS
    if random.random() < 0.4:
        statements += [*_STRICT_STATEMENTS, *[_INTERPOLATION] * target.has_feature("vinterp")]
    text = _FUNCTION_HEADER
    for number in range(last + 1):
        terminator = _generate_terminator(random, number, last) if number < last else _RETURN
        text += f"b{number}:\n"
        for prefix, lines in (("s", random.choice(statements)), ("e", terminator)):
            text += "".join(f"  {line}\n" for line in lines).replace("$", f"%{prefix}{number}.")
    features = f'"target-features"="+wavefrontsize{target.wave_size}"'
    return f'{text}}}\nattributes #0 = {{ "target-cpu"="{target.processor.name}" {features} }}\n'


def _generate_terminator(random: Random, number: int, last: int) -> tuple[str, ...]:
    """Return the terminator lines of block `number`. Every back edge increments `%trips`, so loops terminate."""
    forward_target = f"label %b{random.choice([number + 1, random.randint(number + 1, last)])}"
    source = random.choice(["%divergent", "%divergent", "%uniform"])
    bits = f"$bits = lshr i32 {source}, {random.randrange(6)}"
    choice = random.random()
    if choice < 0.2:
        return (f"br {forward_target}",)
    if choice < 0.25:
        return _RETURN
    if choice < 0.5:
        return (
            bits,
            "$limit = and i32 $bits, 3",
            "$old = load i32, ptr addrspace(5) %trips",
            "$new = add i32 $old, 1",
            "store i32 $new, ptr addrspace(5) %trips",
            "$c = icmp ult i32 $old, $limit",
            f"br i1 $c, label %b{random.randint(max(0, number - 3), number)}, {forward_target}",
        )
    condition = "$c = load i1, ptr addrspace(5) %flag" if choice < 0.6 else "$c = trunc i32 $bits to i1"
    targets = random.sample([f"label %b{number + 1}", f"label %b{random.randint(number + 1, last)}"], 2)
    return bits, condition, f"br i1 $c, {', '.join(targets)}"
