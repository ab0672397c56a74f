"""The application's own dict, list or globals, in which a few values read as others.

A copy would not do: the application may go on changing them, as when it registers another agent.
"""

from collections import UserDict, UserList
from collections.abc import Mapping
from typing import Any, Self


class _Overlay:
    _stand_ins: Mapping[int, tuple[Any, Any]] = {}
    """Each is kept with its original, so that the id cannot pass to another."""

    def show(self, stand_in: Any, *, in_place_of: Any) -> None:
        self._stand_ins = {**self._stand_ins, id(in_place_of): (in_place_of, stand_in)}

    def _shown(self, value: Any) -> Any:
        if id(value) in self._stand_ins:
            return self._stand_ins[id(value)][1]
        return value


class _ContainerOverlay(_Overlay):
    """It passes for the container in `isinstance`, and a copy of it is a plain one."""

    data: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.data)

    def copy(self) -> Any:
        return type(self.data)(self)

    def __copy__(self) -> Any:
        return self.copy()


class DictOverlay(_ContainerOverlay, UserDict[Any, Any]):
    @classmethod
    def of(cls, original: dict[Any, Any]) -> Self:
        overlay = cls()
        overlay.data = original
        return overlay

    def __getitem__(self, key: Any) -> Any:
        return self._shown(self.data[key])

    def __or__(self, other: Any) -> Any:
        return {**self, **other}

    def __ror__(self, other: Any) -> Any:
        return {**other, **self}


class ListOverlay(_ContainerOverlay, UserList[Any]):
    @classmethod
    def of(cls, original: list[Any]) -> Self:
        overlay = cls()
        overlay.data = original
        return overlay

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return list(self)[at]
        return self._shown(self.data[at])

    def __add__(self, other: Any) -> Any:
        return [*self, *other]

    def __radd__(self, other: Any) -> Any:
        return [*other, *self]


class GlobalsOverlay(_Overlay, dict[str, Any]):
    def __init__(self, module: dict[str, Any]) -> None:
        # Python reads the dict itself, and not `__getitem__`, for the body of a class and for names like `__package__`.
        super().__init__(module)
        self._module = module

    def __getitem__(self, name: str) -> Any:
        return self._shown(self._module[name])
