"""File input, and atomic file output."""

import errno
import os
import stat
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from io import BytesIO, TextIOWrapper

from irlower.errors import Error, OptionError

STANDARD_STREAM = "-"
MAX_FILE_SIZE = 32 << 20  # bytes
MAX_DIRECTORY_FILE_COUNT = 100_000
_MAX_SYMLINK_DEPTH = 40  # as in Linux
# In order of precedence. A plain .glsl file is usually a header.
_SHADER_SUFFIXES = ((".ll", ".bc"), (".spv",), (".spvasm",), (".frag", ".frag.glsl", ".hlsl"))
_OTHER_STAGES = {
    "vert": "vertex",
    "tesc": "tessellation control",
    "tese": "tessellation evaluation",
    "geom": "geometry",
    "comp": "compute",
    "mesh": "mesh",
    "task": "task",
    **dict.fromkeys(("rgen", "rint", "rahit", "rchit", "rmiss", "rcall"), "ray tracing"),
}


def get_display_name(path: str) -> str:
    return "<stdin>" if path == STANDARD_STREAM else path


def read_input(path: str) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_STREAM else open(path, "rb") as file:
            data = file.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise Error(f"cannot read the file: {error.strerror}", get_display_name(path)) from None
    check_size(len(data), get_display_name(path))
    return data


def check_size(size: int, name: str) -> None:
    if size > MAX_FILE_SIZE:
        raise Error(f"the input is larger than {MAX_FILE_SIZE >> 20} MB, which is the limit", name)


def decode_text(data: str | bytes) -> str:
    """Decode `data` as UTF-8, remove a byte-order mark and normalize newlines."""
    encoded = data if isinstance(data, bytes) else data.encode(errors="replace")
    return TextIOWrapper(BytesIO(encoded), "utf-8", "replace").read().removeprefix("\ufeff")


def write_output(path: str, data: bytes, create_directory: bool = False) -> None:
    """Replace a regular file in one step. A device, a pipe or an open descriptor is written to."""
    try:
        if path == STANDARD_STREAM:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
            return
        descriptor, status = _find_descriptor(path), _get_status(path)
        if descriptor is None and (status is None or stat.S_ISREG(status.st_mode)):
            real_path = os.path.realpath(path) if os.path.islink(path) else path
            if create_directory and status is None:
                os.makedirs(os.path.dirname(real_path) or os.curdir, exist_ok=True)
            _replace_file(real_path, data, status)
            return
        with open(path, "wb") if descriptor is None else open(descriptor, "wb", closefd=False) as file:
            file.write(data)
    except BrokenPipeError:
        raise  # the consumer closed the pipe; not a write error
    except OSError as error:
        if path == STANDARD_STREAM:
            raise Error(f"cannot write the output: {error.strerror}") from None
        raise Error(f"cannot write the file: {error.strerror}", path) from None


def _get_status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def _find_descriptor(path: str) -> int | None:
    """The open descriptor that `path` names, as /dev/stdout and /dev/fd/3 do.

    Opening such a path again would truncate a redirected file and ignore its offset.
    """
    for _ in range(_MAX_SYMLINK_DEPTH):
        directory, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(directory) == os.path.realpath("/dev/fd"):
            return int(name) if os.path.lexists(path) else None
        if not os.path.islink(path):
            break
        path = os.path.join(directory, os.readlink(path))
    return None


def _replace_file(path: str, data: bytes, old_status: os.stat_result | None) -> None:
    """The new file gets the old one's mode, and its owner if the process may set that."""
    if old_status is not None and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    temporary_path = os.path.join(os.path.dirname(path), f".irlower-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary_path, "xb") as file:
            if old_status is not None:
                with suppress(OSError):
                    os.fchown(file.fileno(), old_status.st_uid, old_status.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old_status.st_mode))
            file.write(data)
        os.replace(temporary_path, path)
    except BaseException:
        with suppress(OSError):
            os.remove(temporary_path)
        raise


def _get_file_identity(path: str | int) -> tuple[int, int] | None:
    """The device and inode of a regular file. Writing to anything else overwrites no data."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def check_outputs(inputs: list[str], outputs: list[str]) -> None:
    """Reject `outputs` that overwrite an input or each other. `outputs[i]` is for `inputs[i]`."""
    input_paths = {_get_file_identity(0 if path == STANDARD_STREAM else path) for path in inputs} - {None}
    input_by_output: dict[str, str] = {}
    for source, output in zip(inputs, outputs, strict=False):
        if output == STANDARD_STREAM:
            continue
        if _get_file_identity(output) in input_paths:
            raise OptionError(f"the output {output} would overwrite an input")
        real_path = os.path.realpath(output)
        if real_path in input_by_output:
            raise OptionError(f"{input_by_output[real_path]} and {source} would both be written to {output}")
        input_by_output[real_path] = source


def get_other_stage(path: str) -> str:
    """Return the stage that a name such as a.vert or a.vert.spv gives, or "" for none or the fragment stage."""
    suffixes = os.path.basename(path).split(".")[1:]
    if suffixes and suffixes[-1] in ("spv", "spvasm", "glsl", "hlsl"):
        suffixes.pop()
    return _OTHER_STAGES.get(suffixes[-1], "") if suffixes else ""


def _select_shaders(names: list[str]) -> list[str]:
    """Return the shaders among one directory's file `names`. Of NAME.ll and NAME.frag, only NAME.ll is one."""
    selected: list[str] = []
    for suffixes in _SHADER_SUFFIXES:
        used_stems = {os.path.splitext(name)[0] for name in selected}
        selected += [
            name
            for name in names
            if name.endswith(suffixes)
            and os.path.splitext(name)[0] not in used_stems
            and (name.endswith(_SHADER_SUFFIXES[0]) or not get_other_stage(name))
        ]
    return selected


def list_files(root: str, select_names: Callable[[list[str]], list[str]]) -> list[str]:
    """Return the sorted paths below `root` that `select_names` selects from each directory's file names."""
    paths: list[str] = []
    for directory, _, names in os.walk(root):
        paths += [os.path.join(directory, name) for name in select_names(names)]
        if len(paths) > MAX_DIRECTORY_FILE_COUNT:
            raise Error(
                f"the directory has more than {MAX_DIRECTORY_FILE_COUNT:,} input files, which is the limit", root
            )
    return sorted(paths)


def find_shaders(paths: list[str]) -> list[tuple[str, str]]:
    """Return (path, path relative to its directory argument) for each input file in `paths`."""
    shaders = []
    for path in paths:
        if not os.path.isdir(path):
            shaders.append((path, os.path.basename(path)))
            continue
        shader_paths = list_files(path, _select_shaders)
        if not shader_paths:
            raise Error(
                "the directory contains no .ll or .bc files, and no .spv, .spvasm, .frag, .frag.glsl or .hlsl files",
                path,
            )
        shaders += [(file, os.path.relpath(file, path)) for file in shader_paths]
    return shaders
