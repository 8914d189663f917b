"""Line patterns: sinks and entry points outside Python, and risky settings everywhere."""

# A rule reads best on one line.
# ruff: noqa: E501

from __future__ import annotations

import re
from typing import NamedTuple


class Rule(NamedTuple):
    languages: str  # separated by spaces; empty for all
    category: str
    severity: str
    title: str
    pattern: str

    def applies_to(self, language: str) -> bool:
        return not self.languages or language in self.languages.split()


REQUEST_DATA = re.compile(
    r"\breq(uest)?\.(query|body|params|headers|cookies)|\$_(GET|POST|REQUEST|COOKIE)|\bparams\["
    r"|getParameter\(|FormValue\(|URL\.Query\(|location\.(hash|search)"
)

_REQUEST = rf"[^;]{{0,200}}(?:{REQUEST_DATA.pattern})"
# An argument that is not one plain string literal.
_VARIABLE = r"""\s*+(?!(?:"[^"$#]*"|'[^']*'|`[^`$]*`)\s*(?:[,);]|$)|\)|$)"""
_SQL = r"(?i:select\b.{1,300}\bfrom|insert\s+into|update\s+\S+\s+set|delete\s+from)\b"
_SHELL, _CODE = "A shell command is built from a variable", "Code is evaluated from a variable"
_QUERY, _PATH = "SQL is built from a variable", "A file path is built from request data"
_OBJECTS, _HTML = "Objects are deserialized from a variable", "HTML is written without escaping"
_CODE_LANGUAGES = "javascript php ruby java go csharp"

# fmt: off
SINKS = (
    Rule("javascript", "command", "high", _SHELL, rf"(?:(?<![\w.])|(?:child_process|cp|shell)['\")]*\.)exec(?:Sync)?\({_VARIABLE}"),
    Rule("php", "command", "high", _SHELL, r"(?<![\w>:])(?:system|exec|shell_exec|passthru|popen)\s*\((?!.*escapeshell)[^;]{0,200}\$"),
    Rule("ruby", "command", "high", _SHELL, r"""(?:\b(?:system|exec)[( ]\s*"|`|%x[({])[^"`]{0,200}#\{"""),
    Rule("java", "command", "high", _SHELL, rf"getRuntime\(\)\.exec\((?!new ){_VARIABLE}"),
    Rule("go", "command", "high", _SHELL, rf'exec\.Command\w*\((?:\w+, )?"[\w/]*sh", "-c",{_VARIABLE}'),
    Rule("c", "command", "high", _SHELL, rf"(?<![\w.>])(?:system|popen)\({_VARIABLE}"),
    Rule("python", "command", "high", _SHELL, rf"os\.(?:system|popen)\({_VARIABLE}|shell\s*=\s*True"),
    Rule("javascript php ruby python", "code", "high", _CODE, rf"(?:(?<![\w.>$])eval|new Function|vm\.runIn\w+)\({_VARIABLE}"),
    Rule("shell", "code", "medium", _CODE, r"""^\s*eval\s+"?\$[{\w]"""),
    Rule(f"{_CODE_LANGUAGES} python", "sql", "high", _QUERY, rf"""{_SQL}.{{0,300}}(?:["']\s*(?:\+\s*[a-z_]|\.\s*\$|%\s*[\w(])|[$#]\{{)"""),
    Rule("php", "sql", "high", _QUERY, rf'"\s*{_SQL}[^"]{{0,300}}\$[a-zA-Z_]'),
    Rule("go java", "sql", "high", _QUERY, rf"""(?:Sprintf|String\.format)\(["`]{_SQL}.{{0,300}}%[sv]"""),
    Rule("ruby", "sql", "high", _QUERY, r'\.(?:where|order|find_by_sql)\("[^"]{0,300}#\{'),
    Rule("php ruby java csharp python", "deserialization", "high", _OBJECTS, r"\bunserialize\(\s*\$|Marshal\.load\(|new (?:ObjectInputStream|BinaryFormatter)\(|[pP]ickle\.loads?\("),
    Rule("javascript html", "xss", "medium", _HTML, rf"(?:\.(?:inner|outer)HTML\s*\+?=(?!=)|document\.write\(|__html:)(?!.*(?:sanitize|escape)){_VARIABLE}"),
    Rule("javascript", "xss", "medium", _HTML, rf"""res\.(?:send|write|end)\(\s*["'`](?=.{{0,200}}<)(?!.*(?:sanitize|escape)){_REQUEST}"""),
    Rule("php", "xss", "medium", _HTML, rf"(?:\becho\b|\bprint\b|<\?=)(?!.*(?:htmlspecialchars|htmlentities|intval)){_REQUEST}"),
    Rule("html", "xss", "medium", _HTML, r"\{\{[^}]{0,200}\|\s*safe\b|\bv-html="),
    Rule("javascript php ruby java go", "path", "high", _PATH, rf"\b(?:readFile(?:Sync)?|sendFile|createReadStream|file_get_contents|fopen|readfile|include|send_file|new File|os\.Open)\b(?!.*(?:basename|root:)){_REQUEST}"),
    Rule("javascript go", "ssrf", "high", "The server fetches a URL from request data", rf"\b(?:fetch|axios(?:\.\w+)?|https?\.[gG]et)\(\s*(?:r\.)?(?:{REQUEST_DATA.pattern})"),
    Rule("javascript ruby java", "redirect", "medium", "A redirect goes to a URL from request data", rf"(?:\.redirect|redirect_to|sendRedirect)[( ]\s*(?:request\.)?(?:{REQUEST_DATA.pattern})"),
    Rule("javascript java go", "crypto", "medium", "Weak cryptography", r"""(?i:(?:createHash|getInstance)\(["'](?:md5|sha-?1|des|rc4|aes/ecb))\b|\b(?:md5|sha1)\.(?:New|Sum)\("""),
    Rule(_CODE_LANGUAGES, "tls", "medium", "The peer is not verified", r"rejectUnauthorized:\s*false|InsecureSkipVerify:\s*true|VERIFY_NONE|CURLOPT_SSL_VERIFYPEER,\s*(?:false|0)"),
    Rule("c", "memory", "high", "A copy has no bound", r"(?<![\w.>])(?:gets|strcpy|strcat|sprintf)\("),
)

_ON, _OFF = r"""["']?\]?\s*[:=]\s*["']?(?i:true|1|on|yes)\b""", r"""["']?\]?\s*[:=]\s*["']?(?i:false|0|off|no)\b"""
_SETTINGS = "env yaml ini json dockerfile"

CONFIG = (
    Rule("python", "debug", "medium", "Debug mode is on", rf"""^DEBUG{_ON}|(?:config\[["']DEBUG|app\.debug|\.run\(.*\bdebug){_ON}"""),
    Rule(_SETTINGS, "debug", "medium", "Debug mode is on", rf"""^[\s"-]*(?:ENV |export )?(?i:(?:flask_|django_|app_)?debug){_ON}"""),
    Rule("python", "hosts", "medium", "Any Host header is accepted", r"""ALLOWED_HOSTS\s*=\s*[\[(]\s*["']\*["']"""),
    Rule("", "cors", "medium", "Any origin may call this service", rf"""(?i:allow[_-]?origins?|cors_origins?|\borigins?)["'\]]{{0,2}}\s*[:=, ]\s*\[?\s*["']?\*(?!\.|\w)|CORS_\w*ALLOW_ALL\w*{_ON}"""),
    Rule("", "cookies", "medium", "Cookies are sent without TLS, or scripts can read them", rf"(?i:cookie_(?:secure|httponly)|\bhttponly){_OFF}"),
    Rule("", "csrf", "medium", "CSRF protection is off", rf"(?i:csrf_(?:enabled|protection)){_OFF}|@csrf_exempt|csrf\(\)\.disable\("),
    Rule("", "auth", "high", "Token signatures are not verified", rf"""verify_signature{_OFF}|algorithms?["']?\s*[:=]\s*\[?["']none["']"""),
    Rule(f"{_SETTINGS} shell", "tls", "medium", "TLS certificates are not verified", rf"(?i:verify[_-]?(?:ssl|tls)|(?:ssl|tls)[_-]?verify|strict-ssl|reject_?unauthorized|validate_certs)(?<!(?i:skip-tls-verify)){_OFF}|(?i:insecure[_-]?skip[_-]?(?:tls[_-]?)?verify){_ON}|curl\b.{{0,200}}\s(?:-k|--insecure)\b|--no-check-certificate"),
    Rule("ini", "tls", "medium", "Obsolete TLS versions are allowed", r"ssl_protocols\b.*(?:SSLv[23]|TLSv1(?:\.1)?[\s;])"),
    Rule("ini", "auth", "high", "SSH admits root, or an empty password", r"^\s*Permit(?:RootLogin|EmptyPasswords)\s+yes"),
    Rule("yaml", "container", "high", "A container has the host's privileges", rf"\b(?:privileged|host(?:Network|PID|IPC)|allowPrivilegeEscalation){_ON}|/var/run/docker\.sock|network_mode:\s*\W?host\b"),
    Rule("dockerfile", "container", "medium", "The container runs as root", r"^USER\s+(?:root|0)\b"),
    Rule("dockerfile yaml", "supply-chain", "low", "An image is not pinned", r"(?:^FROM|\bimage:)\s+\S+:latest\b"),
    Rule("dockerfile yaml shell", "supply-chain", "medium", "A download is piped into a shell", r"\b(?:curl|wget)\b[^|]{0,300}\|\s*(?:sudo\s+)?(?:ba|z)?sh\b"),
    Rule("dockerfile yaml shell", "permissions", "medium", "Files are made writable by all", r"chmod\s+(?:-R\s+)?0?777"),
    Rule("yaml", "ci", "high", "Text from an issue or pull request reaches a CI script", r"^(?!\s*(?:- )?(?!run:)[\w-]+:\s).*\$\{\{\s*github\.(?:head_ref|event\.[\w.]*\.(?:title|body|message|head\.ref))\s*\}\}"),
    Rule("terraform yaml json", "cloud", "high", "A storage bucket or database is public", rf"""(?i:acl|AccessControl)["']?\s*[:=]\s*["']?(?i:public-?read)|publicly_accessible{_ON}"""),
)

ENTRYPOINTS = (
    Rule("javascript go", "http", "", "", r"""\b(?:app|router|server|fastify|mux|http|[re])\.(?i:get|post|put|patch|delete|all|Handle(?:Func)?)\(\s*["'`](?:[A-Z]+ )?/"""),
    Rule("javascript", "http", "", "", r"export\s+(?:async\s+)?function\s+(?:GET|POST|PUT|PATCH|DELETE)\b|@(?:Get|Post|Put|Patch|Delete)\("),
    Rule("java csharp", "http", "", "", r"@(?:Get|Post|Put|Patch|Delete|Request)Mapping\b|@Path\(|\[Http(?:Get|Post|Put|Delete)|\.Map(?:Get|Post)\("),
    Rule("ruby php", "http", "", "", r"""^\s*(?:Route::)?(?:get|post|put|patch|delete)[ (]\s*["']|\$_(?:GET|POST|REQUEST)\["""),
    Rule("javascript", "event", "", "", r"exports\.handler\s*=|export\s+const\s+handler\b"),
    Rule("go java c rust csharp", "main", "", "", r"\b(?:func|fn|void|int) [mM]ain\s*\("),
    Rule("dockerfile", "container", "", "", r"^(?:ENTRYPOINT|CMD|EXPOSE)\s"),
)
# fmt: on
