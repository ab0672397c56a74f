"""Run by AppWorld's Python in an empty root: writes one task of our own, over empty databases."""

import json
from pathlib import Path

from appworld.apps import get_all_apps
from appworld.collections.models import ModelCollection
from appworld.common.constants import DB_VERSION

INSTRUCTION = "What is six times seven?"
PERSON = {"first_name": "Test", "last_name": "User", "email": "user@example.com", "phone_number": "5550100"}
EVALUATION = """
def evaluate(test, models, ground_truth_answer, **others):
    with test("the answer is right"):
        test.answer(models.end.supervisor.Task.first().answer, ground_truth_answer)
"""


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


task = Path("data/tasks/sum_1")
specs = {"instruction": INSTRUCTION, "supervisor": PERSON, "datetime": "2023-05-18T12:00:00", "db_version": DB_VERSION}
write(task / "specs.json", specs)
write(task / "ground_truth/evaluation.py", EVALUATION)
write(task / "ground_truth/answer.json", 42)
write(
    task / "ground_truth/metadata.json", {"difficulty": 1, "num_apps": 1, "num_apis": 1, "num_solution_code_lines": 1}
)
write(task / "ground_truth/test_data.json", [{"requirement": "the answer is right", "label": "no_op_fail"}])
for name in ("public_data", "private_data"):
    write(task / f"ground_truth/{name}.json", {})
for split in ("train", "test_normal"):
    write(Path(f"data/datasets/{split}.txt"), "sum_1\n")
for app in get_all_apps():
    write(Path(f"data/api_docs/standard/{app}.json"), {})

base = Path("data/base_dbs").absolute()
base.mkdir()
models = ModelCollection.load(str(base), load_apps=get_all_apps(), create_db=True)
models.admin.MainUser.create_save(**PERSON, birthday="1990-01-01")
supervisor = models.supervisor.Supervisor.create_save(**PERSON, birthday="1990-01-01")
models.supervisor.Task.create_save(supervisor_id=supervisor.id, instruction=INSTRUCTION)
for app in get_all_apps():
    write(task / f"dbs/{app}.jsonl", "")
