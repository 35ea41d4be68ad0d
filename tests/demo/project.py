"""The sample project: a shop's checkout, with three bugs that its tests show."""

from tests.support.scenarios import commit_all

FILES = {
    ".gitignore": "__pycache__/\n",
    "README.md": "# Checkout\n\nPrices a basket. Run the tests with `python3 -m unittest`.\n",
    "discounts.py": '''\
"""Discount codes."""

CODES = {"WELCOME10": 10, "SPRING25": 25}


def discounted(cents, code):
    percent = CODES.get(code, 0)
    return cents - cents * percent // 100
''',
    "shipping.py": '''\
"""Shipping is free from 50.00."""

FREE_FROM = 5000
FLAT_RATE = 495


def shipping(cents):
    if cents > FREE_FROM:
        return 0
    return FLAT_RATE
''',
    "tax.py": '''\
"""Sales tax, to the nearest cent."""

PERCENT = 19


def tax(cents):
    return cents * PERCENT // 100
''',
    "test_checkout.py": """\
import unittest

from discounts import discounted
from shipping import shipping
from tax import tax


class Checkout(unittest.TestCase):
    def test_discounts(self):
        self.assertEqual(discounted(2000, " welcome10"), 1800)

    def test_shipping(self):
        self.assertEqual(shipping(5000), 0)

    def test_tax(self):
        self.assertEqual(tax(999), 190)
""",
}


def create(folder):
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    commit_all(folder)
    return folder
