"""What a model file says about itself, as JSON under the ONNX metadata key "foveal"."""

from collections.abc import Mapping
from typing import Any

import msgspec

from foveal.classes import Classes
from foveal.errors import FovealError

FORMAT_VERSION = 1
OPSET = 18
IR_VERSION = 8  # onnx's own default is too new for all but the latest runtimes
KEY = "foveal"


class ModelInfo(msgspec.Struct, frozen=True, kw_only=True):
    """`input` is the contract for this `kind` of model. A top probability under `unsure_below` is a doubtful one.

    `chain` says where the layers of an int8 picture network are, if the C kernel can run them.
    """

    format_version: int = FORMAT_VERSION
    kind: str
    classes: Classes
    input: dict[str, Any]
    unsure_below: float = 0.5
    training: dict[str, Any] = {}
    int8: bool = False
    chain: dict[str, Any] = {}

    def properties(self) -> dict[str, str]:
        return {KEY: msgspec.json.encode(self).decode()}


def check_version(found: object, known: int, name: object) -> None:
    if not isinstance(found, int):
        raise FovealError(f"{name} has no format version, so foveal did not write it")
    if found > known:
        raise FovealError(f"{name} has format version {found}, and this foveal reads up to {known}; upgrade foveal")


def read_info(properties: Mapping[str, str], name: object) -> ModelInfo:
    if KEY not in properties:
        raise FovealError(f"{name} is an ONNX file that foveal did not write: it has no {KEY!r} metadata")
    try:
        fields = msgspec.json.decode(properties[KEY], type=dict[str, Any])
        check_version(fields.get("format_version"), FORMAT_VERSION, name)
        return msgspec.convert(fields, ModelInfo)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise FovealError(f"{name} has damaged metadata: {error}") from None
