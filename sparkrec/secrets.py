"""Keeps credentials out of tables, reports, messages and logs."""

import re
from collections.abc import Collection, Mapping
from typing import TypeVar, cast

Value = TypeVar("Value")

HIDDEN = "***"

# In these stores' URLs, a word before the @ is a container. Only a part with a colon is a login there.
_HAS_CONTAINERS = "".join(f"(?<!{scheme}://)" for scheme in ("abfs", "abfss", "wasb", "wasbs", "oci"))
SECRET_NAME = (
    r"password|passwd|pwd|secret|token|credentials?|authorization|(?:api|access|account|private|secret)[_.-]?key"
)
# Each pattern's first group is kept, and the rest is hidden.
_SECRETS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # A login with a password, which may itself hold a slash or an @.
        r"(://)[^\s/@:]*:[^\s@]*(?:@[^\s/@'\"]*)*(?=@)",
        # A token in place of a login.
        rf"(://){_HAS_CONTAINERS}[^\s/@'\"]+(?=@)",
        # A login in a message that was cut short before the @.
        r"(://)[^\s/@:\['\"]*:(?!\d+\b)[^\s/@'\"]+(?![^\s/'\"])",
        # A query string, or the settings after a ; or a #.
        r"(://[^\s?;#'\"]*[?;#])[^\s='\"]+=[^\s'\"]*",
        r"(https?://[^\s?'\"]*[?])[^\s'\"]+",
        # A quoted value after a name such as api_key. Row filters are masked more fully, in filter_masking.py.
        rf"((?:{SECRET_NAME})`?\s*(?:==?|!=|<=?>|\sr?like\s)\s*(['\"]))(?:\\.|(?!\2).)+(?=\2)",
    )
]

# The options that say how a file is read. A secret can go by any name, so every other value is hidden.
_PLAIN_OPTIONS = re.compile(
    r"names|row_number|decimal|day_first|category_sep"
    r"|sep|delimiter|linesep|encoding|charset|quote|escape|comment|header|multiline|mode|locale"
    r"|timezone|(null|nan|empty)value|(date|timestamp|timestampntz)format|ignore(leading|trailing)whitespace"
    r"|mergeschema|basepath|pathglobfilter|recursivefilelookup|modified(before|after)|(version|timestamp)asof"
    r"|ignore(corrupt|missing)files|primitivesasstring|prefersdecimal|unescapedquotehandling|\w+rebasemode"
    r"|allow(comments|unquoted\w+|singlequotes|numericleadingzeros|nonnumericnumbers|backslash\w+)",
    re.IGNORECASE,
)


def redact(text: str) -> str:
    """The text without the logins and query strings of its URLs, and without what it says a password or token is."""
    for secret in _SECRETS:
        text = secret.sub(rf"\1{HIDDEN}", text)
    return text


def redact_all(value: Value, but: Collection[str] = ()) -> Value:
    """A copy of nested dicts and lists with each text redacted, `but` for the texts given."""
    if isinstance(value, str):
        return value if value in but else cast(Value, redact(value))
    if isinstance(value, Mapping):
        return cast(Value, {redact_all(key, but): redact_all(inner, but) for key, inner in value.items()})
    if isinstance(value, list | tuple):
        return cast(Value, [redact_all(inner, but) for inner in value])
    return value


def redact_options(options: Mapping[str, object]) -> dict[str, str]:
    return {key: redact(str(value)) if _PLAIN_OPTIONS.fullmatch(key) else HIDDEN for key, value in options.items()}
