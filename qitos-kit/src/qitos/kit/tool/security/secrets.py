"""Finding credentials in text, and masking them in whatever a scan shows."""

from __future__ import annotations

import re
from collections.abc import Iterator

from qitos.kit.tool.security.finding import Finding
from qitos.kit.tool.security.source import Source
from qitos.sdk import redact

MASK = "****"
EVIDENCE_CHARS = 200

_TOKEN_FORMATS = {
    "AWS access key": r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "GitHub token": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}",
    "GitLab token": r"glpat-[\w-]{20,}",
    "Slack token": r"xox[abeprs]-[A-Za-z0-9-]{16,}",
    "Slack webhook": r"hooks\.slack\.com/services/T\w+/B\w+/\w{16,}",
    "Stripe key": r"[sr]k_live_[A-Za-z0-9]{16,}",
    "Google API key": r"AIza[\w-]{35}",
    "Model provider key": r"sk-(?=[\w-]{0,60}[A-Z0-9]{2})[\w-]{24,}",
    "Hugging Face token": r"hf_[A-Za-z0-9]{30,}",
    "npm token": r"npm_[A-Za-z0-9]{36}",
    "PyPI token": r"pypi-AgE[\w-]{50,}",
    "SendGrid key": r"SG\.[\w-]{22}\.[\w-]{43}",
    "JSON web token": r"eyJ[\w-]{10,999}\.eyJ[\w-]{10,}\.[\w-]{20,}",
}
_TOKEN = re.compile(rf"(?<![\w-])(?:{'|'.join(f'({p})' for p in _TOKEN_FORMATS.values())})")
_PRIVATE_KEY = re.compile(
    r"""-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:[\s"'+]|\\[rn]){0,80}"""
    r"(?:[A-Za-z0-9+/]{30}|Proc-Type:|Version:)"
)
_URL_PASSWORD = re.compile(r"""://[^\s/:@"']{0,100}:(?P<value>[^\s/"']{1,200})@[\w\[]""")
_AUTH_HEADER = re.compile(r"\b(?:Bearer|Basic) (?P<value>(?=[a-zA-Z]*+\d)[\w+/.=-]{16,})")
_NAME = (
    r"(?:pass(?:word|wd|phrase)|[_.-]pass|pwd|secret|token|credentials?"
    r"|(?:api|access|secret|private|signing|encryption|auth|master|account)[_.-]?key(?:_base)?)"
)
_ASSIGNED = re.compile(
    rf"""{_NAME}["']?\]?\s{{0,40}}(?::\s?\w{{1,20}}\s?=|:=|=>|[:=])\s{{0,40}}"""
    r"""(?:b?(?P<quote>["'`])(?P<value>(?:(?!(?P=quote)).){1,2000})"""
    r"""|(?P<bare>[^\s"'`=]\S{0,2000}))""",
    re.IGNORECASE,
)
_FALLBACK = re.compile(
    rf"""env[^\n]{{1,40}}{_NAME}["']?\]?\s?(?:,|\|\||\?\?)\s?["'](?P<value>[^"']{{1,200}})["']""",
    re.IGNORECASE,
)
_ELEMENT = re.compile(rf"{_NAME}>(?P<value>[^<>]{{1,200}})</", re.IGNORECASE)
_OPTION = re.compile(rf"""(?:--[\w-]{{0,20}}{_NAME} |\s-p|\s-u [^\s:]{{1,60}}:)(?P<value>\S+)""")
_RANDOM_RUN = re.compile(r"(?<![A-Za-z0-9+])(?=[A-Za-z+]*+\d)[A-Za-z0-9+]{20,}")
_PLACEHOLDER = re.compile(
    r"example|placeholder|your|change.?(me|this|it)|dummy|sample|redacted|xxxx|\*\*\*|\.\.\.|todo"
    r"|replace|^fake|^test|^my[_-]|[_-]here$|^[$%<{@!&*(\[]\W?[A-Za-z_ ]"
    r"|\$\{|\{\{|\{\w*\}|^(.)\2+$",
    re.IGNORECASE,
)
# A word, a name, a path, a URL or a sentence: what a variable *about* a secret usually holds.
_DESCRIPTIVE = re.compile(
    r"[A-Za-z]+(?:[_.:-]+[A-Za-z]+)*:?|[A-Z0-9]+(?:_[A-Z0-9]+)+|(?:[.~]{0,2}/|\w+://).*|.*\s.*"
    r"|[\d.^~<>=]+|\W+"
)
_NOT_PASSWORDS = ("false", "string", "required", "optional", "hidden", "inherit")
_SETTINGS = {"env", "yaml", "ini", "shell", "dockerfile"}


def scan(source: Source) -> Iterator[Finding]:
    for match in _PRIVATE_KEY.finditer(source.text):
        line = source.text.count("\n", 0, match.start()) + 1
        header = match[0][: match[0].index("KEY") + 3]
        yield Finding(source.path, line, "secret", "Private key", "critical", "high", header + MASK)
    for number, text in enumerate(source.lines, 1):
        for title, confidence in dict.fromkeys(_secrets_in(text, source.language in _SETTINGS)):
            yield Finding(source.path, number, "secret", title, "high", confidence, evidence(text))


def _secrets_in(line: str, takes_bare_values: bool) -> Iterator[tuple[str, str]]:
    for match in _TOKEN.finditer(line):
        kind = list(_TOKEN_FORMATS)[(match.lastindex or 1) - 1]
        is_made_up = re.search(r"EXAMPLE|(.)\1{7}", match[0])
        yield (f"{kind}, probably an example", "low") if is_made_up else (kind, "high")
    for match in _URL_PASSWORD.finditer(line):
        value = match["value"]
        if not _PLACEHOLDER.search(value) and not re.fullmatch(_NAME + "|pass", value, re.I):
            yield "Password in a URL", "high" if _looks_secret(value) else "low"
    for pattern in (_ASSIGNED, _FALLBACK, _ELEMENT, _AUTH_HEADER):
        for match in pattern.finditer(line):
            value = match["value"] or (match["bare"] if takes_bare_values else "")
            if _looks_secret(value):
                yield "Hard-coded credential", "medium"
            elif _looks_like_weak_password(value, match):
                yield "Hard-coded credential, or a name for one", "low"


def _looks_secret(value: str) -> bool:
    if len(value) < 6 or _PLACEHOLDER.search(value):
        return False
    case_changes = len(re.findall("[a-z][A-Z]", value))
    is_random_letters = value.isalpha() and len(value) >= 16 and case_changes * 6 > len(value)
    return is_random_letters or not _DESCRIPTIVE.fullmatch(value)


def _looks_like_weak_password(value: str, match: re.Match[str]) -> bool:
    """Plain words given to a password or secret, unless they only spell the variable's name."""
    if not re.fullmatch("[a-z][a-z-]{4,}", value) or _PLACEHOLDER.search(value):
        return False
    name = match.string[max(match.start() - 40, 0) : match.end()].lower().rpartition(value)[0]
    is_password = re.search(r"(passw(or)?d|secret(.?key)?)\W*$", name) is not None
    return is_password and value not in (*_NOT_PASSWORDS, *re.findall(r"[a-z]+", name))


def evidence(line: str) -> str:
    """``line`` as a result may show it. Masking errs on the side of hiding too much."""
    return mask(redact(line.strip()))[:EVIDENCE_CHARS]


def mask(text: str) -> str:
    text = re.sub(r"(PRIVATE KEY[A-Z ]{0,6}-----).+", rf"\1{MASK}", text)
    text = _TOKEN.sub(lambda match: match[0][:4] + MASK, text)
    for pattern in (_URL_PASSWORD, _FALLBACK, _ASSIGNED, _ELEMENT, _AUTH_HEADER, _OPTION):
        text = pattern.sub(_hide_value, text)
    return _RANDOM_RUN.sub(MASK, text)


def _hide_value(match: re.Match[str]) -> str:
    group = "value" if match["value"] else "bare"
    if group == "bare" and re.match(r"[\w.]+[(\[]", match[group]):
        return match[0]  # a call or a lookup is code, and the reader needs to see it
    start, end = (position - match.start() for position in match.span(group))
    return match[0][:start] + MASK + match[0][end:]
