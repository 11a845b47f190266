"""Masks the literals of a row filter's conditions on a secret or on the user.

The filter is cut into conditions at each AND and OR. A condition that names such a column anywhere loses all its
literals, so no operator or function has to be known.
"""

import hashlib
import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from sparkrec.config.columns import default_names, fold_name
from sparkrec.secrets import HIDDEN, SECRET_NAME, redact

_TOKEN = re.compile(
    r"""(?P<comment> --[^\n]* | /\*.*?(?:\*/|\Z) )
      | (?P<text> r'[^']*' | r"[^"]*" | x?'(?:[^'\\]|\\.)*'? | x?"(?:[^"\\]|\\.)*"? )
      | (?P<number> (?:\d+[.]?\d*|[.]\d+) (?:e[-+]?\d+)? (?:bd|[dflsy])? (?!\w) )
      | (?P<name> `(?:[^`]|``)*` | \w+ )
      | \{\s*(?:as_of|cut)\b[^{}]*\}
      | \S""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
# A text such as '%"password": "abc"%' names its own secret. One in a URL is left to `redact`.
_SECRET_WITHIN = re.compile(rf"^(?!.*://).*(?:{SECRET_NAME})\W{{0,3}}[:=]", re.IGNORECASE | re.DOTALL)
_DEPTH_CHANGE = {"(": 1, "[": 1, "CASE": 1, ")": -1, "]": -1, "END": -1}
_HASH_ROUNDS = 100_000

Token = re.Match[str]


def masked(where: str, user_columns: Collection[str], erased_id: str | None = None) -> str:
    """Returns the filter as it may be stored and shown. A text that is the `erased_id` is masked in any condition.

    >>> from sparkrec.config.filter_masking import masked
    >>> masked("rating > 3 AND lower(customer) NOT IN ('ann', 'bo')", ["customer"])
    "rating > 3 AND lower(customer) NOT IN ('***', '***')"
    """
    pieces, start = [], 0
    for token in _private_tokens(where, user_columns, erased_id):
        pieces += [where[start : token.start()], _mask_of(token)]
        start = token.end()
    return redact("".join([*pieces, where[start:]]))


def sealed(where: str, user_columns: Collection[str]) -> str:
    """Returns the masked filter with its fingerprint in a comment, so that it still differs from every other."""
    shown = masked(where, user_columns)
    return where if shown == where else f"{shown} /* {fingerprint(where)} */"


def masked_in_message(message: str, where: str, user_columns: Collection[str]) -> str:
    """Removes from a message the literals that `masked` hides, however Spark has quoted them."""
    values = {re.sub(r"^[rxRX]?['\"]|['\"]$", "", token[0]) for token in _private_tokens(where, user_columns)}
    spellings = {spelling for value in values if value for spelling in (value, repr(value)[1:-1])}
    for spelling in sorted(spellings, key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", HIDDEN, message)
    return message


@lru_cache
def fingerprint(where: str) -> str:
    """Tells filters apart that read alike once masked. The hash is slow, so that guessing a literal is slow too.

    Older runs have stored only its first three characters.
    """
    text = " ".join(where.split()).encode()
    slow = hashlib.pbkdf2_hmac("sha256", text, b"sparkrec row filter", _HASH_ROUNDS)
    return hashlib.sha256(text).hexdigest()[:3] + slow.hex()[:13]


def _private_tokens(where: str, user_columns: Collection[str], erased_id: str | None = None) -> list[Token]:
    """Returns the tokens to hide, in order. Such a filter's comments go too, since they may say who was left out."""
    users = {_last_part(name) for name in (*default_names("user"), *user_columns)}
    tokens = list(_TOKEN.finditer(where))
    literals = [
        token
        for condition in _conditions([token for token in tokens if not token["comment"]])
        for token in _private_literals(condition, users, erased_id)
    ]
    comments = [token for token in tokens if token["comment"]] if literals else []
    return sorted(literals + comments, key=lambda token: token.start())


def _private_literals(condition: Sequence[Token], users: Collection[str], erased_id: str | None) -> list[Token]:
    if any(name in users or re.search(SECRET_NAME, name, re.IGNORECASE) for name in _names_in(condition)):
        return [token for token in condition if token["text"] or token["number"]]
    texts = (token for token in condition if token["text"])
    return [
        each for each in texts if _SECRET_WITHIN.search(each[0]) or re.sub(r"\\(.)", r"\1", each[0][1:-1]) == erased_id
    ]


def _conditions(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    """Cuts at each outermost AND and OR, and then within each part that is wholly in brackets."""
    parts: list[list[Token]] = [[]]
    depth, is_between = 0, False
    for token in tokens:
        word = token[0].upper()
        # A column may be called `end`.
        depth = max(depth + _DEPTH_CHANGE.get(word, 0), 0) if word != "END" or _has_open_case(parts[-1]) else depth
        if depth == 0 and word in ("AND", "OR") and not is_between:
            parts.append([])
            continue
        if depth == 0 and word in ("BETWEEN", "AND"):
            is_between = word == "BETWEEN"
        parts[-1].append(token)
    for part in parts:
        inner = part[1:] if part and part[0][0].upper() == "NOT" else part
        yield from _conditions(inner[1:-1]) if _is_bracketed(inner) else [part]


def _has_open_case(tokens: Sequence[Token]) -> bool:
    words = [token[0].upper() for token in tokens]
    return words.count("CASE") > words.count("END")


def _is_bracketed(tokens: Sequence[Token]) -> bool:
    """True if the first token opens a bracket that only the last one closes."""
    depth = 0
    for count, token in enumerate(tokens, start=1):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            return count == len(tokens) > 1
    return False


def _names_in(condition: Sequence[Token]) -> Iterator[str]:
    """Yields the columns and functions, and keys as in params['token'] and get_json_object(body, '$.token')."""
    for before, token in zip([None, *condition], condition, strict=False):
        if token["name"] or (token["text"] and before and before[0] in "([," and re.fullmatch(r".[$.\w-]+.", token[0])):
            yield _last_part(token[0].strip("`'\""))


def _last_part(name: str) -> str:
    return fold_name(name.rpartition(".")[2])


def _mask_of(token: Token) -> str:
    if token["comment"]:
        return f"/* {HIDDEN} */"
    # A number is quoted too, or the mask after a slash would begin a comment.
    return f'"{HIDDEN}"' if token[0].startswith('"') else f"'{HIDDEN}'"
