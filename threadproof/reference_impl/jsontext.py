"""JSON in and out.

What clients send is read and stored with the standard library, which keeps huge integers and lone
surrogates exactly. Answers are written with orjson, and stored text goes into them untouched.
"""

import json
import math
from collections.abc import Iterable
from typing import Any

import orjson
from pydantic import BaseModel

from threadproof.reference_impl import limits
from threadproof.reference_impl.refusals import Invalid

_TOO_DEEP = f"The body is nested deeper than the limit of {limits.NESTING} levels."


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
    if isinstance(value, set | frozenset | tuple):
        return list(value)
    if isinstance(value, BaseException):
        return repr(value)
    return None  # a graph's private object has no JSON form, and its repr may hold secrets


def dump(value: Any) -> bytes:
    return orjson.dumps(value, _plain, orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY)


def describe(error: BaseException) -> dict[str, str]:
    """An error as the SDKs expect it."""
    message = str(error).encode(errors="replace").decode()
    return {"error": type(error).__name__, "message": message[:2000]}
