"""Reading pickled NumPy arrays without running anything.

Even NumPy's own constructors are unsafe on a hostile pickle, which can make them treat bytes as object pointers.
So the pickle builds inert stand-ins, and the arrays are made from those afterwards.
"""

import pickle
import re
from collections.abc import Callable
from typing import IO, Any, ClassVar

import numpy as np

from foveal.errors import FovealError


class _Stand:
    """Records what the pickle passed to a constructor and to its `__setstate__`."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


_STANDS = {name: type(name, (_Stand,), {}) for name in ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")}


def _as_bytes(raw: Any = b"", _encoding: str = "latin1") -> bytes:
    """Python 2's bytes arrive as text."""
    return raw.encode("latin1") if isinstance(raw, str) else bytes(memoryview(raw))


def _listing(load_tuple: Callable[[Any], None]) -> Callable[[Any], None]:
    def load_list(unpickler: Any) -> None:
        load_tuple(unpickler)
        unpickler.stack[-1] = list(unpickler.stack[-1])

    return load_list


class _ArraysOnly(pickle._Unpickler):
    """The unpickler in Python, because one damaged index makes the one in C fill gigabytes with its memo.

    A bytearray is read as bytes, which are not filled before they are read. Tuples are read as lists, which cannot be
    keys: hashing a deeply nested one would overflow the stack.
    """

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)
    dispatch[ord(pickle.BYTEARRAY8)] = dispatch[ord(pickle.BINBYTES8)]
    for _code in pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3:
        dispatch[_code] = _listing(dispatch[_code])

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _STANDS:
            return _STANDS[name]
        if (module, name) in (("_codecs", "encode"), ("__builtin__", "bytes")):
            return lambda *arguments: _as_bytes(*arguments)
        raise FovealError(f"it holds a pickled {module}.{name}, and only arrays are read")


def _dtype(stand: _Stand) -> np.dtype[Any]:
    code, order = stand.arguments[0], stand.state[1]
    if not re.fullmatch(r"[biufUSO][0-9]*", code) or order not in ("<", ">", "|", "="):
        raise FovealError(f"it holds an array of type {code!r}, which is not read")
    return np.dtype(object if code[0] == "O" else order + code)


def _realise(value: Any, done: dict[int, Any]) -> Any:
    """`done` keeps shared values shared, or a small pickle could take for ever."""
    if id(value) not in done:
        done[id(value)] = _build(value, done)
    return done[id(value)]


def _build(value: Any, done: dict[int, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _realise(item, done) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_realise(item, done) for item in value]
    if not isinstance(value, _Stand):
        return value
    if isinstance(value, _STANDS["scalar"]):
        return np.frombuffer(_as_bytes(value.arguments[1]), _dtype(value.arguments[0]))[0]
    if isinstance(value, _STANDS["_frombuffer"]):
        raw, dtype, shape, order = value.arguments
    else:
        shape, dtype, fortran, raw = value.state[-4:]
        order = "F" if fortran else "C"
    if _dtype(dtype).hasobject:
        return np.fromiter((_realise(item, done) for item in raw), object).reshape(shape)
    return np.frombuffer(_as_bytes(raw), _dtype(dtype)).reshape(shape, order=order)


def load_arrays(file: IO[bytes], name: object) -> Any:
    """Arrays, perhaps within dictionaries, lists or object arrays. `name` is the file's, for messages."""
    try:
        pickled = _ArraysOnly(file, encoding="latin1").load()
        return _realise(pickled, {})
    except FovealError as error:
        raise FovealError(f"{name} is refused: {error}") from None
    except Exception as error:  # a damaged pickle can raise anything
        raise FovealError(f"{name} is not a whole pickle of arrays: {str(error) or 'it is cut short'}") from None
