"""Check a policy's tables, and make its parts from them. Each part checks its own values, as it does for a program."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, fields
from difflib import get_close_matches
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    FailFast,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    create_model,
    model_validator,
)

from pairctx.triggers import Prices
from pairctx.triggers._problems import first_problem

from .._compressors import Chain, Compressor, Prompt, Summarize, as_prompt, last_link
from .._errors import SettingsError
from .._literals import Ranking
from .._parts import Shares
from .kinds import COMPRESSORS, KINDS, TRIGGERS, settings_of

_LONGEST_QUOTE = 80


class Context(NamedTuple):
    """What a table cannot hold."""

    given: Compressor | None
    """The application's compressor, which supplies the model."""
    locate: Callable[[str], Path]
    """It finds a file that a table names."""


class Table(BaseModel):
    """Its keys may be in any letter case."""

    model_config = ConfigDict(strict=True, defer_build=True)
    is_whole: ClassVar[bool] = False

    @classmethod
    def read(cls, data: Any, context: Context) -> dict[str, Any]:
        """The settings that the data gives, with each part made."""
        try:
            return cls.model_validate(data, context=context).given()
        except ValidationError as error:
            raise SettingsError(first_problem(error)) from None

    def given(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.model_fields_set}

    @model_validator(mode="before")
    @classmethod
    def _with_known_keys(cls, data: Any) -> dict[str, Any]:
        table = _in_lower_case(data)
        what = f"key for the kind {table['kind']!r}" if "kind" in cls.model_fields else "key"
        for key in table:
            if key not in cls.model_fields and key in PolicyTable.model_fields and not cls.is_whole:
                raise _misplaced(key)
            _require_known(key, what, cls.model_fields)
        return table


def _misplaced(key: str) -> ValueError:
    """In TOML, a line that is added at the end of a file falls into its last table."""
    return ValueError(f"{key!r} belongs at the top of the policy, above every [table]")


def _with_no_switch(data: Any) -> Any:
    """The keys of this table are the user's own names, so a misplaced switch is known by its value."""
    if not isinstance(data, Mapping):
        return data
    for key, value in data.items():
        if isinstance(value, bool) and str(key).lower() in PolicyTable.model_fields:
            raise _misplaced(key)
    return data


def _in_lower_case(data: Any) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        raise ValueError(f"it must be a table, not {data!r}")
    table = {str(key).lower(): value for key, value in data.items()}
    if len(table) < len(data):
        raise ValueError("it has the same key twice, in different letter case")
    return table


def _require_known(word: str, what: str, known: Collection[str]) -> None:
    if word not in known:
        close = get_close_matches(word, known, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"expected one of {', '.join(map(repr, known))}"
        raise ValueError(f"{word[:_LONGEST_QUOTE]!r} is an unknown {what}: {hint}")


def _part(kinds: dict[str, type], data: Any, info: ValidationInfo) -> Any:
    """The trigger or compressor that the table's kind names."""
    if callable(data) or isinstance(data, Compressor):  # a call's config may hold a part that is already made
        return data
    table = _in_lower_case(data)
    if "kind" not in table:
        raise ValueError(f"it needs a 'kind': one of {', '.join(map(repr, kinds))}")
    kind = str(table["kind"]).strip().lower()
    _require_known(kind, "kind", kinds)
    return _made(kinds[kind], table, info)


def _made(made: Any, data: Any, info: ValidationInfo) -> Any:
    if isinstance(data, made):
        return data
    settings = _table_for(made).model_validate(data, context=info.context).given()
    settings.pop("kind", None)
    if made is Summarize:
        given = _context(info).given
        summariser = last_link(given) if given else None
        if not isinstance(summariser, Summarize):
            raise ValueError('a compressor of kind "summary" needs a model, and none was given')
        settings = {"model": summariser.model, "window": summariser.window, **settings}
    return made(*settings.pop("of", ()), **settings)


@cache
def _table_for(made: Any) -> type[Table]:
    """Its keys are the class's arguments."""
    parts = list[_Compressor] if made is Chain else list[_Trigger]
    types = {"of": Annotated[parts, FailFast()], "model": _File, "prompt": _Prompt, "scope": _Word}
    keys: dict[str, Any] = {"kind": (Any, None)} if made in KINDS else {}
    for field in fields(made):
        if field.name in settings_of(made):
            is_needed = field.default is MISSING and field.name != "prompt"
            keys[field.name] = (types.get(field.name, Any), ... if is_needed else None)
    return create_model(made.__name__, __base__=Table, **keys)


def _context(info: ValidationInfo) -> Context:
    return cast(Context, info.context)


def _file(name: str, info: ValidationInfo) -> Path:
    return _context(info).locate(name)


def _prompt(name: str, info: ValidationInfo) -> Prompt:
    return as_prompt(name if name.startswith("builtin:") else _file(name, info))


_Word = Annotated[str, StringConstraints(to_lower=True)]
_File = Annotated[str, AfterValidator(_file)]
_Prompt = Annotated[str, AfterValidator(_prompt)]
_Trigger = Annotated[Any, AfterValidator(partial(_part, TRIGGERS))]
_Compressor = Annotated[Any, AfterValidator(partial(_part, COMPRESSORS))]


class _CanaryTable(Table):
    policy: _File
    share: Any
    draw: Any = ""


class PartsTable(Table):
    """What one call may override."""

    is_whole = True

    trigger: _Trigger = None
    compressor: _Compressor = None
    shares: Annotated[Any, AfterValidator(partial(_made, Shares))] = None


class PolicyTable(PartsTable):
    """A whole file."""

    trigger: _Trigger
    format: Any = None
    name: Any = None
    shadows: Annotated[dict[str, _Trigger], BeforeValidator(_with_no_switch)] = {}
    canary: Annotated[_CanaryTable, AfterValidator(Table.given)] | None = None
    tools: Annotated[dict[str, _Word], BeforeValidator(_with_no_switch)] = {}
    ranking: Annotated[_File, AfterValidator(Ranking.load)] | None = None
    prices: Annotated[Any, AfterValidator(partial(_made, Prices))] = None
    recall: Any = None
    paused: Any = None
    withdrawn: Any = None
