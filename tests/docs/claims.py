"""Compare what an example prints with the output that its page states. docs/index.md gives readers the same rules.

doctest's checker has the same `...`, but no allowance for figures.
"""

import re

import pytest

SHARE = 0.02  # by which a figure with a decimal point may differ, or by one in its last digit if that is more
ROUGH_SHARE = 0.2  # for a figure that is marked with ~
FIGURE = r"~?\d+(?:\.(?!\.)\d*)?(?:e[-+]\d+)?"
ELLIPSIS = "..."


class AboveZero:
    """What N stands for: a figure that varies too much to be stated."""

    def __eq__(self, token):
        return isinstance(token, float) and token > 0


def holds(stated, printed):
    """Tell whether the printed text is the stated one, but for spacing, elisions and the allowance for figures."""
    passages = [[_expected(token) for token in _tokens(passage)] for passage in stated.split(ELLIPSIS)]
    assert any(passages) or ELLIPSIS not in stated, "an output that is all left out states nothing"
    return _matches(passages, [float(token) if token[0].isdigit() else token for token in _tokens(printed)])


def _tokens(text):
    """Split into figures, words and single signs. A full stop that ends a sentence is no decimal point."""
    text = re.sub(r"(?<=\d)\.(?=$|[a-z]|\s+[A-Z])", " .", text.replace("\\", "/"), flags=re.M)
    return re.findall(rf"{FIGURE}|\w+|\S", text)


def _expected(token):
    if token == "N":
        return AboveZero()
    if not re.fullmatch(FIGURE, token):
        return token
    if token.startswith("~"):
        return pytest.approx(float(token[1:]), rel=ROUGH_SHARE)
    _, point, decimals = token.partition(".")
    return pytest.approx(float(token), rel=SHARE, abs=1.001 / 10 ** len(decimals)) if point else float(token)


def _matches(passages, tokens):
    """Tell whether the tokens begin with the first passage, end with the last, and hold the others in order."""
    first, *others = passages
    if not others:
        return tokens == first
    if tokens[: len(first)] != first:
        return False
    return any(_matches(others, tokens[start:]) for start in range(len(first), len(tokens) + 1))
