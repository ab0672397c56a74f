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


class DictOverlay(_Overlay, UserDict[Any, Any]):
    @classmethod
    def of(cls, original: dict[Any, Any]) -> Self:
        overlay = cls()
        overlay.data = original
        return overlay

    def __getitem__(self, key: Any) -> Any:
        return self._shown(self.data[key])


class ListOverlay(_Overlay, UserList[Any]):
    @classmethod
    def of(cls, original: list[Any]) -> Self:
        overlay = cls()
        overlay.data = original
        return overlay

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return list(self)[at]
        return self._shown(self.data[at])


class GlobalsOverlay(_Overlay, dict[str, Any]):
    def __init__(self, module: dict[str, Any]) -> None:
        # Python reads the dict itself, and not `__getitem__`, for the body of a class and for names like `__package__`.
        super().__init__(module)
        self._module = module

    def __getitem__(self, name: str) -> Any:
        return self._shown(self._module[name])
