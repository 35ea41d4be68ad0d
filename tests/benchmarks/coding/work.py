"""The coding work: each child searches, reads, edits, compiles and diffs one file of a git repository."""

import re
import shlex
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

THINK_SECONDS = 0.2  # of each of a child's six replies
SIZES = range(2001, 20_000)


@dataclass(frozen=True)
class Edit:
    number: int
    path: str
    old: str  # a line that occurs once, so that every agent's edit tool takes it

    @property
    def new(self):
        return f"{self.old}  # child {self.number}"

    @property
    def search(self):
        return f"grep -c def {Path(self.path).parent}/*.py"

    @property
    def compile(self):
        return shlex.join(["python3", "-Sc", f"compile(open({self.path!r}).read(), 'f', 'exec')"])

    @property
    def diff(self):
        return f"git --no-pager diff -- {self.path}"


def edits_in(repository, count):
    def candidates():
        for file in sorted(repository.glob("*/**/*.py")):
            text = file.read_text() if file.stat().st_size in SIZES else ""
            imports = re.findall(r"^from \S+ import \w+$", text, re.MULTILINE)
            if line := next((line for line in imports if text.count(line) == 1), None):
                yield str(file.relative_to(repository)), line

    return [Edit(number, *found) for number, found in enumerate(islice(candidates(), count))]
