"""Reading YAML files safely, merging them, and checking what they hold against msgspec types."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
import yaml

from foveal.errors import FovealError

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 64
MAX_VALUES = 3_000_000  # counting what aliases repeat


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_whole_number(self, node: yaml.ScalarNode) -> int:
        """YAML 1.1 reads 00014, which is how GTSRB names class 14, as octal."""
        return int(node.value) if re.fullmatch(r"[-+]?[0-9]+", node.value) else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_whole_number)

# YAML 1.1 reads 1e-3 as text. Everybody who writes it means the number, as YAML 1.2 has it.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def _check_extent(content: bytes, path: object) -> None:
    """Walk the parser's events, since building a deep or self-multiplying document is what does the harm."""
    values, sizes = 0, dict[str | None, int]()
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # an alias from inside would never end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or values > MAX_VALUES:
            raise FovealError(f"{path}: YAML is limited to {MAX_DEPTH} levels and {MAX_VALUES:,} values")


def read_yaml(path: str | Path) -> dict[str, Any]:
    """The mapping that a file holds."""
    try:
        with open(path, "rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1), Path(path))
    except OSError as error:
        raise FovealError(f"{path}: {error.strerror}") from None


def parse_yaml(content: bytes, path: object) -> dict[str, Any]:
    """`path` stands for the content in messages."""
    try:
        if len(content) > MAX_BYTES:
            raise FovealError(f"{path}: a YAML file is limited to {MAX_BYTES // 2**20} MB")
        _check_extent(content, path)
        document = yaml.load(content, _Loader)
    except FovealError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise FovealError(f"{path}{line}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise FovealError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None
    except (LookupError, AttributeError, TypeError, OverflowError):  # PyYAML trusts a tag such as !!int
        raise FovealError(f"{path}: not valid YAML: a value does not fit its type") from None
    if not isinstance(document, dict):
        raise FovealError(f"{path}: {'is empty' if document is None else 'must hold keys with values'}")
    return document


def merged(*layers: Mapping[str, Any], _depth: int = 0) -> dict[str, Any]:
    """Later layers win. Mappings merge key by key."""
    if _depth > 16:
        raise FovealError("the settings are nested more than 16 deep")
    result: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            key = str(name)  # as in a checkpoint's JSON, so that class 7 and class "7" are one key
            both = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
            result[key] = merged(result[key], value, _depth=_depth + 1) if both else value
    return result


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A mapping in a config file."""


def one_of(value: str, choices: tuple[str, ...], key: str) -> str:
    """`value` as the choice that it spells, in any letter case."""
    for choice in choices:
        if value.strip().lower() == choice.lower():
            return choice
    raise FovealError(f"{key} must be one of {', '.join(choices)}, not {value!r}")


def _parts(info: Any) -> list[Any]:
    """The types that a union or a collection is made of."""
    items = [getattr(info, name) for name in ("item_type", "value_type") if hasattr(info, name)]
    return [*getattr(info, "types", ()), *items]


def _keys(info: Any, owner: str, seen: set[int]) -> Iterator[tuple[str, str, Any]]:
    """Every key that a type, or anything inside it, accepts: its name, the key that it goes under, and its type."""
    if id(info) not in seen:
        seen.add(id(info))
        for field in getattr(info, "fields", ()):
            yield field.encode_name, owner, field.type
            yield from _keys(field.type, field.encode_name, seen)
        for part in _parts(info):
            yield from _keys(part, owner, seen)


def convert[T](data: Any, kind: type[T], source: object) -> T:
    """`data` as `kind`, or an error that names `source`, the key at fault and, if that is misspelt, the nearest one."""
    try:
        return msgspec.convert(data, kind, strict=False)
    except msgspec.ValidationError as error:
        message = str(error).replace("`$.", "`").replace("Object missing required field", "missing key")
    keys = list(_keys(msgspec.inspect.type_info(kind), "", set()))
    if unknown := re.match(r"Object contains unknown field `(.*?)`(.*)", message, re.DOTALL):
        owners = {name: owner for name, owner, _ in keys}
        nearest = get_close_matches(unknown[1].lower(), sorted(owners.keys() - {unknown[1]}), 1)
        hint = "".join(f"; did you mean `{key}`?" for key in nearest)
        if owners.get(unknown[1]) and not unknown[2]:
            hint = f"; it goes under `{owners[unknown[1]]}`"
        message = f"unknown key `{unknown[1]}`{unknown[2]}{hint}"
    elif invalid := re.fullmatch(r"Invalid enum value .* - at `.*?(\w+)`", message):
        types = [part for name, _, info in keys if name == invalid[1] for part in (info, *_parts(info))]
        if choices := [str(value) for info in types for value in getattr(info, "values", ())]:
            message += f"; choose from {', '.join(dict.fromkeys(choices))}"
    raise FovealError(f"{source}: {message}")
