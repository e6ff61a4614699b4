"""The subtarget of a function: processor, features, wave size and operating system."""

from typing import Final, final

from irlower.errors import OptionError, format_suggestion
from irlower.target import attributes, processors
from irlower.target.processors import Processor, get_processor

# The llc -mattr names that affect the output, each mapped to its feature.
MATTR_FEATURES: Final = {
    "real-true16": "real_true16",
    "xnack": "xnack",
    "sramecc": "sramecc",
    "cumode": "cu_mode",
    "enable-flat-scratch": "flat_scratch",
    "vopd": "vopd",
    "delay-alu": "delay_alu",
    "nsa-encoding": "image_nsa",
}
_WAVE_SIZES: Final = {"wavefrontsize32": 32, "wavefrontsize64": 64}
_REJECTED_FEATURES: Final = attributes.get_names("feature", attributes.REJECTED)


@final
class Target:
    """An interned subtarget. Obtain it from `make_target`."""

    def __init__(self, processor: Processor, wave_size: int, features: frozenset[str], triple: str) -> None:
        self.processor = processor
        self.generation = processor.generation
        self.wave_size = wave_size
        self.features = features
        self._feature_flags = {name: name in features for name in processors.FEATURES}
        # Features that are tested for each pair of instructions.
        self.has_vopd = "vopd" in features
        self.has_vopd_interlock_hazard = "vopd_interlock_hazard" in features
        self.triple = triple
        parts = triple.split("-")
        self.os = next((os for os in ("mesa3d", "amdpal", "amdhsa") if os in parts), "")
        self.vgpr_limit = 256
        self.sgpr_limit = 106  # allocatable SGPRs, excluding VCC
        if processor.generation < processors.GFX10:
            self.sgpr_limit = 104 if processor.generation < processors.GFX8 else 102
        if "sgpr_init_bug" in features:
            self.sgpr_limit = 90

    def has_feature(self, feature: str) -> bool:
        return self._feature_flags[feature]  # a misspelled name raises KeyError

    def is_merged_stage(self, convention: str) -> bool:
        """From gfx9, HS includes LS and GS includes ES, and their first eight SGPRs are system values."""
        return convention in ("amdgpu_gs", "amdgpu_hs") and self.generation >= processors.GFX9

    def get_occupancy(self, vgpr_count: int, sgpr_count: int = 0) -> int:
        """Return the number of waves per SIMD. `sgpr_count` includes VCC and the other reserved pairs."""
        file_size, granule, max_waves = self._get_vgpr_file_info()
        occupancy = min(max_waves, file_size // (-(-max(vgpr_count, 1) // granule) * granule))
        if self.generation >= processors.GFX10:
            return occupancy
        thresholds = (48, 56, 64, 72, 80) if self.generation < processors.GFX8 else (80, 88, 100)
        return min(occupancy, 10 - sum([sgpr_count > threshold for threshold in thresholds]))

    def get_max_vgprs(self, occupancy: int) -> int:
        """Return the maximum VGPR count that allows `occupancy` waves per SIMD."""
        file_size, granule, _ = self._get_vgpr_file_info()
        return min(self.vgpr_limit, file_size // occupancy // granule * granule)

    def get_sgpr_limit(self, total: int, occupancy: int) -> int:
        """Return `sgpr_limit` for at most `total` SGPRs, special ones included, and `occupancy` waves."""
        if self.has_feature("sgpr_init_bug"):  # the count is fixed
            return self.sgpr_limit
        special = 4 if self.generation < processors.GFX10 and self.has_feature("xnack") else 2
        total = min(total, self.sgpr_limit + special)
        while self.get_occupancy(1, total) < occupancy:
            total -= 1
        return total - special

    def get_max_vgprs_for_workgroup(self, workgroup_size: int) -> int:
        """Return the maximum VGPR count at which all waves of a workgroup are resident together."""
        simd_count = 2 if self.generation >= processors.GFX10 and self.has_feature("cu_mode") else 4
        return self.get_max_vgprs(max(1, -(-workgroup_size // (self.wave_size * simd_count))))

    def _get_vgpr_file_info(self) -> tuple[int, int, int]:
        """Return (VGPRs per lane, allocation granule, maximum waves per SIMD)."""
        if self.generation < processors.GFX10:
            return 256, 4, 10
        divisor = self.wave_size // 32
        if self.generation == processors.GFX10:
            return 1024 // divisor, 8 // divisor, 20
        if self.has_feature("large_vgpr_file"):
            return 1536 // divisor, 24 // divisor, 16
        return 1024 // divisor, 16 // divisor, 16


_target_cache: Final[dict[tuple[str, str, str, str], Target]] = {}


def get_function_target(
    function_attributes: dict[str, str], module_triple: str, mcpu: str, mtriple: str, mattr: str
) -> Target:
    """Return the target of a function with `attributes`. `mcpu`, `mtriple` and `mattr` override the IR."""
    triple = mtriple or module_triple or "amdgcn"
    processor_name = mcpu or function_attributes.get("target-cpu") or processors.get_triple_processor_name(triple)
    return make_target(processor_name, mattr, triple, function_attributes.get("target-features", ""))


def make_target(mcpu: str, mattr: str = "", triple: str = "amdgcn", function_features: str = "") -> Target:
    key = (mcpu, mattr, triple, function_features)
    target = _target_cache.get(key)
    if target is None:
        target = _target_cache.setdefault(key, _create_target(mcpu, mattr, triple, function_features))
    return target


def _create_target(mcpu: str, mattr: str, triple: str, function_features: str) -> Target:
    processor = get_processor(mcpu)
    if triple.startswith("amdgpu"):  # LLVM 23's name, which the tools of LLVM 22 do not read
        triple = "-".join(["amdgcn", *triple.split("-")[1:]])
    if not triple.startswith("amdgcn"):
        raise OptionError(f"irlower compiles for 'amdgcn' triples, not for '{triple}'")
    features = set(processor.features)
    wave_size = 32 if "wave32" in features else 64
    # Front ends list every processor feature in the IR, so only the names in `mattr` are validated.
    _check_feature_names(list(_parse_switches(mattr)))
    for name, is_enabled in _parse_switches(f"{function_features},{mattr}").items():
        if name in _REJECTED_FEATURES and is_enabled:
            raise OptionError(f"cannot compile with the feature '+{name}' for {processor.name}")
        if name in _WAVE_SIZES and is_enabled:
            wave_size = _WAVE_SIZES[name]
        elif name == "nsa-encoding" and processor.generation >= processors.GFX12:
            continue  # the only encoding there
        elif name in MATTR_FEATURES and not is_enabled:
            features.discard(MATTR_FEATURES[name])
        elif name == "real-true16" and processor.generation >= processors.GFX11:
            features.add("real_true16")
        elif name == "cumode" or (name == "enable-flat-scratch" and processor.generation >= processors.GFX9):
            features.add(MATTR_FEATURES[name])
    if wave_size == 32 and "wave32" not in features:
        raise OptionError(f"{processor.name} has no wave32 mode, which requires gfx10 or later")
    return Target(processor, wave_size, frozenset(features), triple)


def _parse_switches(text: str) -> dict[str, bool]:
    """The last setting of each feature, in the order of those settings."""
    settings: dict[str, bool] = {}
    for flag in map(str.strip, text.split(",")):
        if flag:
            settings.pop(flag.lstrip("+-"), None)
            settings[flag.lstrip("+-")] = not flag.startswith("-")
    return settings


def _check_feature_names(names: list[str]) -> None:
    known_names = " ".join(attributes.TREATMENTS["feature"].values()).split()
    for name in names:
        if name not in known_names:
            raise OptionError(f"unknown feature '{name}' in -mattr{format_suggestion(name, known_names)}")
