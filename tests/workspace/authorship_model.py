"""A plain model of who wrote what: a list of acts, of which the files are the replay.

A file is a fixed number of lines of one width, and every line that is ever written is new. Git's refs are
places too, each with a single line.
"""

from dataclasses import dataclass, field

USER = "user"
LINES = 6


@dataclass(eq=False)
class Act:
    author: str
    path: str
    line: int | None  # None if it makes or removes the whole file
    content: list[str] | None  # None removes
    undone: bool = False


@dataclass
class Model:
    acts: list[Act] = field(default_factory=list)

    def replay(self):
        """Return the files, and the acts that had an effect."""
        files, effective = {}, []
        for act in self.acts:
            if act.undone or (act.path not in files and (act.line is not None or act.content is None)):
                continue
            effective.append(act)
            if act.content is None:
                del files[act.path]
            elif act.line is None:
                files[act.path] = list(act.content)
            else:
                files[act.path][act.line] = act.content[0]
        return files, effective

    def acts_of(self, authors, path=None):
        return [act for act in self.replay()[1] if act.author in authors and path in (None, act.path)]

    def is_built_on(self, acts):
        """Say whether someone else's later act touches the same lines as one of these."""
        return any(
            later.path == act.path and (None in (act.line, later.line) or act.line == later.line)
            for act in acts
            for later in self.acts[self.acts.index(act) :]
            if later not in acts and not later.undone
        )

    def changed_by(self, author):
        """Return the paths that differ because of this author."""
        by_path = {}
        for act in self.acts_of([author]):
            by_path.setdefault(act.path, []).append(act)
        return {
            path
            for path, acts in by_path.items()
            if not (acts[0].line is None and acts[0].content and acts[-1].content is None)
        }
