# Run with `lit tests/lit`. `FileCheck` is LLVM's if that is installed and else PyPI's filecheck;
# `lit -Dfilecheck=PROGRAM` chooses. PyPI's has no --implicit-check-not.
# ruff: noqa: F821
import os
import shlex
import shutil
import sys
import sysconfig

import lit.formats

config.name = "irlower"
config.suffixes = [".ll", ".mir", ".graph"]
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = lit_config.params.get("output", config.test_source_root)

# The programs that were installed with this Python come first, even if it is not on the path.
path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
config.environment["PATH"] = path
names = [lit_config.params["filecheck"]] if "filecheck" in lit_config.params else ["FileCheck-22", "filecheck"]
checker = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
if checker is None:
    lit_config.fatal(f"found no {' or '.join(names)}; try `{sys.executable} -m pip install filecheck`")
config.substitutions.append((r"\bFileCheck\b", shlex.quote(checker)))
