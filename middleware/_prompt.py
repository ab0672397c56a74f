"""A compression prompt: one Markdown file, whose headings are its structure and whose text is its guidance."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from os import PathLike
from pathlib import Path

from ._entries import digest
from ._errors import SettingsError

_FORMAT = 1
_PARTS = ("first", "update", "sections")
_FRONT_MATTER = re.compile(r"\s*---\s*format\s*:\s*(\S+)\s*---\n", re.IGNORECASE)
_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.+?)(?:\s+#+)?")


@dataclass(frozen=True)
class Section:
    level: int
    title: str
    guidance: str = ""

    def __str__(self) -> str:
        return f"{'#' * self.level} {self.title}\n\n{self.guidance}".strip()


@dataclass(frozen=True)
class Prompt:
    first: str
    """The instructions for a thread's first summary."""
    update: str
    """The instructions for folding more turns into a summary."""
    sections: tuple[Section, ...]

    def __post_init__(self) -> None:
        if not self.sections:
            raise SettingsError("the prompt has no sections: put '## Title' headings under '# Sections'")
        for name, text in (("First", self.first), ("Update", self.update)):
            if not text.strip():
                raise SettingsError(f"the prompt has no instructions under '# {name}'")

    @staticmethod
    def default() -> "Prompt":
        return Prompt.builtin("default")

    @staticmethod
    @cache
    def builtin(name: str) -> "Prompt":
        if name not in ("default", "detailed"):
            raise SettingsError(f"the built-in prompts are 'default' and 'detailed', not {name!r}")
        return Prompt.parse((files("pairctx.middleware") / "prompts" / f"{name}.md").read_text("utf-8"))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Prompt":
        try:
            return cls.parse(Path(path).read_text("utf-8-sig"))
        except UnicodeError as error:
            raise SettingsError(f"{path}: the prompt is not UTF-8 text; save it as UTF-8") from error
        except OSError as error:
            raise SettingsError(f"cannot read the prompt file {str(path)[:200]!r}: {error.strerror}") from error
        except SettingsError as error:
            raise SettingsError(f"{path}: {error}") from None

    @classmethod
    def parse(cls, text: str) -> "Prompt":
        text = "".join(f"{line.rstrip()}\n" for line in text.splitlines())
        front = _FRONT_MATTER.match(text)
        if not front:
            raise SettingsError(
                f"a prompt starts with the lines '---', 'format: {_FORMAT}' and '---', "
                "followed by '# First', '# Update' and '# Sections'"
            )
        if front[1] != str(_FORMAT):
            raise SettingsError(f"the prompt has format {front[1]}; this release reads format {_FORMAT}")
        parts: dict[str, list[Section]] = {}
        for section in _split(text[front.end() :]):
            name = section.title.lower()
            if section.level > 1 and parts:
                parts[next(reversed(parts))].append(section)
            elif section.level == 1 and name in _PARTS and name not in parts:
                parts[name] = [section]
            else:
                found = str(section).partition("\n")[0].strip() if section.level else "text before '# First'"
                raise SettingsError(f"expected '# First', '# Update' and '# Sections', once each; found {found!r}")
        first, update, (intro, *sections) = (parts.get(name, [Section(1, name)]) for name in _PARTS)
        if intro.guidance and sections:
            raise SettingsError("text under '# Sections' belongs to no section: move it under a '##' heading")
        return cls(_body(first), _body(update), tuple(sections))

    def __str__(self) -> str:
        """The prompt as its file holds it."""
        head = f"---\nformat: {_FORMAT}\n---\n\n# First\n\n{self.first}\n\n# Update\n\n{self.update}"
        return f"{head}\n\n# Sections\n\n{self._outline}\n"

    @property
    def _outline(self) -> str:
        return "\n\n".join(map(str, self.sections))

    @property
    def structure(self) -> tuple[tuple[int, str], ...]:
        return tuple((section.level, section.title) for section in self.sections)

    @cached_property
    def hash(self) -> str:
        """Of the words alone, so that line endings and blank lines do not change it."""
        return digest(self.first.split(), self.update.split(), self._outline.split())[:12]

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The fields that the guidance names in backticks."""
        return fields_in(str(self))


def fields_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(r"(?<!`)`([^`\n]{1,64})`(?!`)", text)))


def _split(text: str) -> list[Section]:
    found: list[tuple[int, str, list[str]]] = [(0, "", [])]
    fenced = False
    for line in text.splitlines():
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        if not fenced and (heading := _HEADING.fullmatch(line)):
            found.append((len(heading[1]), heading[2], []))
        else:
            found[-1][2].append(line)
    sections = (Section(level, title, "\n".join(lines).strip()) for level, title, lines in found)
    return [section for section in sections if section.level or section.guidance]


def _body(part: list[Section]) -> str:
    return "\n\n".join([part[0].guidance, *map(str, part[1:])]).strip()
