"""JSON in and out.

What clients send is read and stored with the standard library, which keeps huge integers and lone
surrogates exactly. Answers are written with orjson, and stored text goes into them untouched.
"""

import base64
import dataclasses
import json
import math
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any

import orjson
from pydantic import BaseModel

from threadproof.reference_impl import limits
from threadproof.reference_impl.refusals import Invalid

_TOO_DEEP = f"The body is nested deeper than the limit of {limits.NESTING} levels."
_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("numbers must be finite")
    return number


_decoder = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
exact = json.JSONEncoder(separators=(",", ":")).encode
stored = orjson.Fragment  # text that is JSON already


def parse(body: bytes) -> Any:
    try:
        value = _decoder.decode(body.decode("utf-8-sig"))
    except ValueError as error:
        raise Invalid(f"The body is not valid JSON: {error}") from None
    except RecursionError:
        raise Invalid(_TOO_DEEP) from None
    if body.count(b"[") + body.count(b"{") > limits.NESTING:
        _check_nesting(value)
    return value


def _check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(limits.NESTING):
        level = [
            child for parent in level for child in _children(parent) if type(child) in (dict, list)
        ]
    if level:
        raise Invalid(_TOO_DEEP)


def _children(value: Any) -> Iterable[Any]:
    return value.values() if type(value) is dict else value if type(value) is list else ()


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        # Several times quicker than model_dump, and this runs once for every token.
        return {**value.__dict__, **(value.__pydantic_extra__ or {})}
    if isinstance(value, set | frozenset | tuple | deque):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Decimal | PurePath):
        return str(value)
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, BaseException):
        return repr(value)
    return None  # a graph's private object has no JSON form, and its repr may hold secrets


def _whole_characters(value: Any) -> str:
    return str(value).encode(errors="replace").decode()


def _without_refusals(value: Any) -> Any:
    """orjson refuses huge integers, lone surrogates, and keys such as tuples. A graph may not."""
    if isinstance(value, str):
        return _whole_characters(value)  # Python's SDK could not read the rest
    if isinstance(value, int):
        return stored(exact(value))
    if isinstance(value, Mapping):
        return {_whole_characters(key): _without_refusals(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_refusals(item) for item in value]
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        return {name: _without_refusals(getattr(value, name)) for name in names}
    plain = _plain(value)
    return value if plain is None else _without_refusals(plain)


def dump(value: Any) -> bytes:
    try:
        return orjson.dumps(value, _plain, _OPTIONS)
    except TypeError:
        return orjson.dumps(_without_refusals(value), _plain, _OPTIONS)


def describe(error: BaseException) -> dict[str, str]:
    """An error as the SDKs expect it."""
    return {"error": type(error).__name__, "message": _whole_characters(error)[:2000]}
