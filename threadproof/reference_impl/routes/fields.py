"""Field types that several requests share."""

import re
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, WithJsonSchema
from pydantic.functional_validators import PlainValidator

from threadproof.reference_impl import limits

_ID = re.compile(rf"[^/\x00-\x1f\x7f\ud800-\udfff]{{1,{limits.ID_CHARACTERS}}}")


def is_id(text: str) -> bool:
    """Whether a URL's path can name it."""
    return bool(_ID.fullmatch(text)) and text not in (".", "..")


def _id(text: str) -> str:
    if not is_id(text):
        raise ValueError(
            f"an id has 1 to {limits.ID_CHARACTERS} characters, with no slash or control character"
        )
    return text


def _exactly(kind: type, name: str) -> tuple[PlainValidator, WithJsonSchema]:
    """Pydantic's own checks would refuse the lone surrogates that JSON allows."""

    def check(value: Any) -> Any:
        if not isinstance(value, kind):
            raise ValueError(f"must be a JSON {name}")
        return value

    return PlainValidator(check), WithJsonSchema({"type": name})


def _storable[T](value: T) -> T:
    """Refuses what a checkpoint would alter or fail on."""
    try:
        orjson.dumps(value, vars)
    except TypeError:
        raise ValueError(
            "graph state can't hold lone surrogates or integers past 64 bits"
        ) from None
    return value


def _without_nul[T](value: T) -> T:
    if re.search(rb"(?<!\\)(\\\\)*\\u0000", orjson.dumps(_storable(value))):
        raise ValueError("can't hold a NUL character")
    return value


def _unsupported(value: Any) -> None:
    if value:
        raise ValueError("this server does not support this option")


Id = Annotated[str, AfterValidator(_id)]
Text = Annotated[str, *_exactly(str, "string")]
Object = Annotated[dict[str, Any], *_exactly(dict, "object")]
type Storable[T] = Annotated[T, AfterValidator(_storable)]
type Searchable[T] = Annotated[
    T, AfterValidator(_without_nul)
]  # goes into a saver's text or JSON column
Unsupported = Annotated[None, BeforeValidator(_unsupported)]
Limit = Annotated[int, Field(ge=0, le=limits.PAGE_SIZE)]
Offset = Annotated[int, Field(ge=0, le=limits.OFFSET)]


class Paging(BaseModel):
    limit: Limit = 10
    offset: Offset = 0


class CheckpointRef(BaseModel):
    """The thread is always the one in the path, whichever a client names here."""

    checkpoint_id: Searchable[str] | None = None
    checkpoint_ns: Searchable[str] | None = None
    checkpoint_map: Searchable[dict[str, str]] | None = None

    def coordinates(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if value}
        return {"checkpoint_ns": "", **given}


class AtCheckpoint(BaseModel):
    checkpoint: CheckpointRef = CheckpointRef()
    checkpoint_id: Searchable[str] | None = None

    def coordinates(self) -> dict[str, Any]:
        named = {"checkpoint_id": self.checkpoint_id} if self.checkpoint_id else {}
        return {**named, **self.checkpoint.coordinates()}


def selected(record: dict[str, Any], fields: list[Any] | None) -> dict[str, Any]:
    return {name: record[name] for name in fields} if fields else record
