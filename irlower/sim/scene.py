"""A scene for `irlower render`: one triangle and what its shader reads, from TOML or JSON."""

import json
import os
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from irlower.errors import Error, format_suggestion
from irlower.sim.scene_textures import Texture, TextureLoader
from irlower.sim.scene_values import (
    Number,
    Vector,
    parse_boolean,
    parse_choice,
    parse_list,
    parse_number,
    parse_vector,
    prefix_errors,
    require_type,
)
from irlower.sim.semantics.arrays import Array
from irlower.support.file_io import decode_text

MAX_IMAGE_SIZE = 4096
MAX_SCENE_SIZE = 8 << 20  # bytes; parsed lists take up to 50 times the size of their text
MAX_BUFFER_SIZE = 4 << 20  # bytes of data in one buffer
MAX_TOTAL_BUFFER_SIZE = 128 << 20
COLOR_FORMATS = ("f32", "f16", "unorm16", "snorm16")
_FULLSCREEN_POSITIONS = ((-1, 1, 0.5, 1), (-1, -3, 0.5, 1), (3, 1, 0.5, 1))
# At those positions, this runs from (0, 0) at the top left of the image to (1, 1) at the bottom right.
_FULLSCREEN_ATTRIBUTE = ((0, 0, 0, 1), (0, 2, 0, 1), (2, 0, 0, 1))

type BlockData = list[Number] | dict[str, Any]  # dwords, or members by name


def _make_checkerboard() -> Array:
    rows, columns = np.indices((64, 64)) // 8
    return np.where(((rows + columns) % 2)[..., None], [0.45, 0.45, 0.45, 1.0], 1.0).astype(np.float32)


@dataclass
class Scene:
    size: tuple[int, int] = (256, 256)
    background: Vector = (0.1, 0.1, 0.12)
    # Clip coordinates x, y, z, w; y points up.
    positions: tuple[Vector, ...] = ((-0.9, -0.9, 0.5, 1), (0.9, -0.9, 0.5, 1), (0, 0.9, 0.5, 1))
    attributes: tuple[tuple[Vector, ...], ...] = ()  # by attribute or location, vertex and channel
    constants: tuple[Number, ...] = ()  # the first dwords of every buffer that is not in `buffers`
    arguments: dict[str, Number] = field(default_factory=dict)  # by name, for `inreg` arguments
    texture: Array = field(default_factory=_make_checkerboard)  # by row, column and channel; uint8 or float
    blend: bool = False  # whether alpha blends the color with the background
    color_format: str = ""  # one of `COLOR_FORMATS`; "" infers it from the IR
    fullscreen: bool = False  # whether a triangle that covers the image replaces `positions`
    # For SPIR-V. A key is "SET.BINDING" or a name, followed by [N] for one element of an array.
    buffers: dict[str, BlockData] = field(default_factory=dict)
    textures: dict[str, Texture] = field(default_factory=dict)
    push_constants: BlockData | None = None
    # Set by `load_scene`.
    file_name: str = "<scene>"
    file_text: str = ""
    texture_paths: list[str] = field(default_factory=list)

    def get_positions(self) -> Array:
        return np.array(_FULLSCREEN_POSITIONS if self.fullscreen else self.positions, np.float64)

    def get_attribute(self, number: int) -> Array:
        """Return the per-vertex values of attribute `number`. The default is red, green and blue,
        rotated by `number`, or texture coordinates if `fullscreen`.
        """
        if number < len(self.attributes):
            return np.array(self.attributes[number])
        if self.fullscreen:
            return np.array(_FULLSCREEN_ATTRIBUTE, np.float64)
        return np.hstack([np.roll(np.eye(3), number, axis=1), np.ones((3, 1))])

    def create_error(self, key: str, error: ValueError) -> Error:
        """Return an `Error` for setting `key`, at the line of the innermost key that `error` starts with."""
        text, start = self.file_text, 0
        for name in [key, *str(error).split(": ")[:-1]]:
            pattern = re.compile(rf"""(?m)^[^#\n]*?(?<!\w){re.escape(name)}["']?\s*[]=:.]""")
            if not (match := pattern.search(text, start)):
                break
            start = match.start()
        line = text.count("\n", 0, start) + 1
        return Error(f"{key}: {error}", self.file_name, line if text else 0, 0, text.split("\n")[line - 1])


def _parse_size(value: Any) -> tuple[int, int]:
    width, height = parse_list(value, 2, 2, "numbers")
    if not all(parse_number(extent) in range(1, MAX_IMAGE_SIZE + 1) for extent in (width, height)):
        raise ValueError(f"width and height must be integers from 1 to {MAX_IMAGE_SIZE}")
    return int(width), int(height)


def _parse_positions(value: Any) -> tuple[Vector, ...]:
    vertices = tuple(parse_vector(item, 2, (0, 0, 0.5, 1)) for item in parse_list(value, 3, 3, "vertices"))
    if any(vertex[3] <= 0 for vertex in vertices):
        raise ValueError("w must be positive, since nothing is clipped")
    return vertices


def _parse_attributes(value: Any) -> tuple[tuple[Vector, ...], ...]:
    return tuple(
        tuple(parse_vector(vertex, 1, (0, 0, 0, 1)) for vertex in parse_list(attribute, 3, 3, "vertices"))
        for attribute in parse_list(value, 0, 33, "attributes")
    )


def _parse_block_data(value: Any) -> BlockData:
    """Members are validated against the shader's types when it is drawn."""
    if isinstance(value, dict):
        return value
    return list(map(parse_number, parse_list(value, 0, MAX_BUFFER_SIZE // 4, "numbers, or a table of members")))


def _parse_resources[T](value: Any, parse_resource: Callable[[Any], T]) -> dict[str, T]:
    items: dict[str, Any] = {}
    for key, item in require_type(dict, "a table", value).items():
        # TOML reads an unquoted 0.1 as key 1 of table 0.
        is_set = key.isdecimal() and isinstance(item, dict) and all(map(str.isdecimal, item))
        items |= {f"{key}.{binding}": data for binding, data in item.items()} if is_set else {key: item}
    resources = {}
    for key, item in items.items():
        with prefix_errors(key):
            resources[key] = parse_resource(item)
    return resources


def _parse_document(text: str, name: str) -> dict[str, Any]:
    try:
        is_json = text.lstrip().startswith("{") or name.endswith(".json")
        return dict(require_type(dict, "an object", json.loads(text)) if is_json else tomllib.loads(text))
    except json.JSONDecodeError as error:
        line, column, message = error.lineno, error.colno, error.msg
    except (ValueError, RecursionError) as error:
        message, _, location = str(error).partition(" (at ")
        line, column = [*map(int, re.findall(r"\d+", location)), text.rstrip().count("\n") + 1, 0][:2]
        column *= location.startswith("line")
    raise Error(message, name, line, column, text.split("\n")[line - 1])


def load_scene(data: str | bytes, name: str = "<scene>") -> Scene:
    """Parse a scene from `data`. A texture path is relative to the directory of `name`."""
    if len(data) > MAX_SCENE_SIZE:
        raise Error(f"the scene is larger than {MAX_SCENE_SIZE >> 20} MB, which is the limit", name)
    loader, text = TextureLoader(os.path.dirname(name) or "."), decode_text(data)
    parsers: dict[str, Callable[[Any], Any]] = {
        "size": _parse_size,
        "background": lambda value: parse_vector(value, 3, (0, 0, 0)),
        "positions": _parse_positions,
        "attributes": _parse_attributes,
        "constants": lambda value: tuple(map(parse_number, parse_list(value, 0, 1 << 16, "numbers"))),
        "arguments": lambda value: {
            argument_name: parse_number(number)
            for argument_name, number in require_type(dict, "a table", value).items()
        },
        "texture": lambda value: loader.load_layers(require_type(str, "a path", value))[0],
        "blend": parse_boolean,
        "color_format": lambda value: parse_choice(value, COLOR_FORMATS),
        "fullscreen": parse_boolean,
        "buffers": lambda value: _parse_resources(value, _parse_block_data),
        "textures": lambda value: _parse_resources(value, loader.parse_texture),
        "push_constants": _parse_block_data,
    }
    scene = Scene(file_name=name, file_text=text, texture_paths=loader.paths)
    document = _parse_document(text, name)
    for key, value in document.items():
        try:
            if key not in parsers:
                raise ValueError(f"a scene has no such setting{format_suggestion(key, parsers)}")
            if key == "positions" and document.get("fullscreen") is True:
                raise ValueError("a fullscreen scene has no positions")
            setattr(scene, key, parsers[key](value))
        except ValueError as error:
            raise scene.create_error(key, error) from None
    return scene
