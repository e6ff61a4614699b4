"""Compiles and checks each driver shader on every GPU listed for its directory."""

import itertools

import pytest
from paths import CORPUS
from shader_tools import CORPUS_DIRECTORIES, IS_THOROUGH, assert_compiles_correctly


def generate_test_parameters():
    """Yield (path, target). Secondary GPUs run -O0 only in wave32, unless IRLOWER_THOROUGH is set."""
    for directory, processors in CORPUS_DIRECTORIES.items():
        for processor, level in itertools.product(processors, ["", " -O0"]):
            target = processor + level
            if IS_THOROUGH or not (level and directory.endswith("w64") and processor != processors[0]):
                for path in sorted((CORPUS / "shaders" / directory).glob("*.ll")):
                    yield pytest.param(path, target, id=f"{target}: {directory}/{path.stem}")


def test_all_corpus_directories_are_listed():
    assert {path.parent.name for path in CORPUS.glob("shaders/*/*.ll")} == set(CORPUS_DIRECTORIES)


@pytest.mark.parametrize(("path", "target"), list(generate_test_parameters()))
def test_driver_shader_compiles_correctly(path, target):
    assert_compiles_correctly(path.read_bytes(), target)
