"""The few protocol buffer messages that foveal reads, declared here so that neither onnx nor TensorFlow is needed.

Field numbers are those of onnx.proto, and of TensorFlow's example.proto and feature.proto. Other fields are skipped.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from foveal.errors import FovealError

# Message -> field -> (number, type). A type in a list is repeated.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Model": {"graph": (7, "Graph")},
    "OpaqueModel": {"graph": (7, "bytes")},
    "Graph": {"node": (1, ["bytes"]), "initializer": (5, ["Tensor"])},
    "Tensor": {"dims": (1, ["int64"]), "data_type": (2, "int32"), "name": (8, "bytes"), "raw_data": (9, "bytes")},
    "Example": {"features": (1, "Features")},
    "Features": {"feature": (1, ["Entry"])},
    "Entry": {"key": (1, "bytes"), "value": (2, "Feature")},
    "Feature": {"bytes_list": (1, "BytesList"), "float_list": (2, "FloatList")},
    "BytesList": {"value": (1, ["bytes"])},
    "FloatList": {"value": (1, ["float"])},
}


@cache
def _pool() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="foveal.proto")
    for title, fields in _MESSAGES.items():
        declared = file.message_type.add(name=title)
        for name, (number, kind) in fields.items():
            label, item = (field.LABEL_REPEATED, kind[0]) if isinstance(kind, list) else (field.LABEL_OPTIONAL, kind)
            if item in _MESSAGES:
                declared.field.add(name=name, number=number, label=label, type=field.TYPE_MESSAGE, type_name=item)
            else:
                declared.field.add(name=name, number=number, label=label, type=getattr(field, f"TYPE_{item.upper()}"))
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


def parse(title: str, content: bytes, source: object) -> Any:
    try:
        return message_factory.GetMessageClass(_pool().FindMessageTypeByName(title)).FromString(content)
    except message.DecodeError:
        raise FovealError(f"{source}: not a valid {title} message") from None
