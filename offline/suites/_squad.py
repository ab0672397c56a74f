"""SQuAD's file format, and its two scores."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from pairctx.triggers._problems import first_problem

from .._errors import SuiteError

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


class _Answer(BaseModel):
    text: str


class Question(BaseModel):
    question: str
    answers: list[_Answer]
    """It is empty where the paragraph does not answer the question."""


class Paragraph(BaseModel):
    context: str
    qas: list[Question]


class Article(BaseModel):
    title: str = ""
    paragraphs: list[Paragraph]


class _File(BaseModel):
    data: list[Article]


def read_articles(file: Path) -> list[Article]:
    try:
        return _File.model_validate_json(file.read_text(encoding="utf-8-sig")).data
    except ValidationError as error:
        raise SuiteError(f"{file} is not in SQuAD's format: {first_problem(error)}") from None
    except (OSError, UnicodeError) as error:
        raise SuiteError(f"cannot read {file} as UTF-8 text: {error}") from None


def exact_match(answer: str, accepted: Sequence[str]) -> float:
    """Return 1 if the answer has the words of an accepted one, in their order."""
    return float(_words(answer) in _words_of_each(accepted))


def f1(answer: str, accepted: Sequence[str]) -> float:
    """Return the best harmonic mean of precision and recall, over words, against any accepted answer."""
    return max(_f1(_words(answer), expected) for expected in _words_of_each(accepted))


def _f1(given: list[str], expected: list[str]) -> float:
    if not given and not expected:
        return 1.0
    shared = (Counter(given) & Counter(expected)).total()
    return 2 * shared / (len(given) + len(expected))


def _words_of_each(accepted: Sequence[str]) -> list[list[str]]:
    """An accepted answer with no words counts only if there is no other, as in SQuAD 2.0."""
    return [words for words in map(_words, accepted) if words] or [[]]


def _words(text: str) -> list[str]:
    bare = text.lower().translate(_WITHOUT_PUNCTUATION)
    return _ARTICLE.sub(" ", bare).split()
