"""How much of its work on ignored files is kept for one command, so that installing packages stays quick."""

from collections import Counter

LARGEST_IGNORED = 16 << 20  # a larger ignored file is not read
ALWAYS_READ = 64 << 10  # an ignored file of its own, such as .env, is read up to this size whatever was spent
MOST_NEW, MOST_OLD = 500, 5_000  # files in one ignored folder: made, and changed or removed
MOST_BYTES = 64 << 20  # read in one ignored folder
FOLDERS_IN_ALL = 8  # a command may spend as much as this many folders could


class Allowance:
    """An amount for each ignored path, and a limit on their sum."""

    def __init__(self, each: int) -> None:
        self._each, self._in_all = each, each * FOLDERS_IN_ALL
        self._spent: Counter[str] = Counter()

    def spend(self, ignored: str, amount: int = 1) -> bool:
        """Take the amount if it is left, and say whether it was."""
        if self._spent[ignored] + amount > self._each or amount > self._in_all:
            return False
        self._spent[ignored] += amount
        self._in_all -= amount
        return True
