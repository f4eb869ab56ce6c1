"""Reads a TOML file into a pydantic model, and says in TOML's own words what is wrong with it."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from bearingd.errors import InputError

T = TypeVar("T", bound=BaseModel)

_PASTED = set("\u00a0\u201c\u201d\u2018\u2019")  # from a web page; they look like the plain ones
_IN_TOML_WORDS = {
    "extra_forbidden": "unknown key",
    "missing": "missing",
    "model_type": "should be a table",
    "dict_type": "should be a table",
    "list_type": "should be an array: [...] as a value, or [[...]] as a heading",
}


def read_toml(path: Path, model: type[T], only: str = "") -> T:
    """The validators get the file's folder as their context.

    With `only`, nothing but the line of that top-level key is read, so a fault elsewhere doesn't hide it.
    """
    try:
        text = path.read_text("utf-8-sig")
        if only:
            text = _line_of(only, text)
        return model.model_validate(tomllib.loads(text), context=path.parent)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        hint = "; it holds a no-break space or a curly quote, where TOML needs plain ones"
        raise InputError(f"{path}: not valid TOML: {error}{hint if _PASTED & set(text) else ''}") from None
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from None


def _line_of(key: str, text: str) -> str:
    """At its own line number, for messages."""
    top = re.split(r"(?m)^[ \t]*\[", text)[0]
    named = re.compile(rf"""\s*["']?{key.replace("_", "[-_ ]")}\b""", re.IGNORECASE)
    return "\n".join(line if named.match(line) else "" for line in top.split("\n"))


def describe(error: ValidationError) -> str:
    return "; ".join(map(_describe, error.errors()[:5]))


def _describe(fault: Any) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"] if part != "[key]")
    message = _IN_TOML_WORDS.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return f"{''.join(parts)[1:]}: {message.replace('Input should', 'should')}"
