"""Coverage-guided fuzzing of one reader, which needs atheris.

python -m tests.fuzz model|yaml|text FOLDER -max_total_time=600
"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["chef"]):
    import chef.binary.reader
    import chef.recipe.cooking.reader
    import chef.recipe.syntax.text_parser
    import chef.recipe.syntax.yaml_parser
    import chef.reports.check  # noqa: F401

from tests.mutations import exercise, seeds

if __name__ == "__main__":
    kind, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(exist_ok=True)
    for number, (seed_kind, content) in enumerate(seeds()):
        if seed_kind == kind:
            (folder / f"seed{number}").write_bytes(content)
    arguments = [sys.argv[0], "-timeout=10", f"-artifact_prefix={folder}-", *sys.argv[2:]]
    atheris.Setup(arguments, lambda data: exercise(kind, data))
    atheris.Fuzz()
