"""A small file in SQuAD's format, under the name of the one that the reader downloads."""

import json
from pathlib import Path

articles = []
for town in ("Ash", "Elm"):
    questions = [
        {"question": f"What is at {number} {town} Street?", "answers": [{"text": "a shop"}]} for number in range(16)
    ]
    articles.append({"paragraphs": [{"context": f"Every house in {town} Street is a shop.", "qas": questions}]})
Path("xquad.en.json").write_text(json.dumps({"data": articles}))
