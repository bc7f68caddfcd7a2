"""Finds the credentials in a text, by their format, their place, their name or their randomness.

People search for hashes, model names and error messages, and write about passwords ("forgot password: Windows 11").
So the weaker the hint, the more a value must look like a secret. Every pattern runs in linear time.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

Span = tuple[int, int]

EMAIL = r"(?<![\w.+%-])[\w.+%-]++@[\w-]++(?:\.[\w-]+){0,8}\.[^\W\d_]{2,}"
_QUOTES = "\"'`"
# In quotes, or up to a space or the next `&name=`.
_VALUE = (
    r"""(?P<value>"[^"]{1,200}"|'[^']{1,200}'|`[^`\s]{1,200}`"""
    r"""|["']?(?:[^\s"'`&;]{1,200}+|[&;](?![\w.-]{1,40}=)){1,10}+)"""
)


@lru_cache(maxsize=64)  # a query is redacted for its marker, for the provider and for the audit log
def find_credentials(text: str) -> tuple[Span, ...]:
    """The spans may overlap."""
    by_format = (match.span(match.lastgroup or 0) for pattern in _FORMATS for match in pattern.finditer(text))
    return (*by_format, *_in_their_places(text), *_named(text), *_assigned_hex(text), *_random(text))


# By format. Where a pattern has a group, only that part is the secret.

_FORMATS = [
    re.compile(pattern, re.VERBOSE | re.DOTALL)
    for pattern in (
        # A private key's first line alone is no secret.
        r"""-----BEGIN[A-Z ]{1,30}PRIVATE\ KEY(?:\ BLOCK)?----- (?:\s|\\[rn])*+
            (?= MI[A-Z] | Proc-Type | Version: | Comment: | [A-Za-z\d+/]{16} )
            (?: (?:(?!-----).)*+ -----END[A-Z ]{1,40}-----
              | (?: (?:[A-Z][\w-]{1,12}:\ \S++ | [A-Za-z\d+/]{16,}+=* | MI\S++ | [\w+/]++=+ ) (?:\s|\\[rn])*+ )++ )""",
        # An issuer's prefix, then more than the words and numbers of a name such as xai-grok-4-fast-reasoning.
        r"""(?<![A-Za-z\d_-])
            (?: (?:sk|tvly|xai|pplx|xox[a-z]|xapp|gl(?:pat|rt|dt)|pypi|nvapi|GOCSPX|AGE-SECRET-KEY|fc|csk)-
              | (?:gh[pousr]|github_pat|gsk|whsec|[sr]k_(?:live|test)|sk|do[opr]_v1|shp(?:at|ss)|sbp|r8|lsv2|dckr_pat)_
              | (?:hf|npm)_(?=[A-Za-z\d]{30}|[A-Za-z]{0,30}\d) | AIza | BSA | ya29\. | SG\. | hv[sb]\.
              | dapi(?=[\da-f]{32}) )
            (?= [\w-]{0,40}? (?: [A-Za-z\d]{16} | \d{10} | [\da-f]{8}-[\da-f]{4}- | [a-z]\d++[A-Z][A-Za-z\d]{6} ) )
            [\w-]{16,}+ (?:\.[\w-]{16,}+)*+""",
        r"(?<![A-Za-z\d]) A[KS]IA[A-Z\d]{16}",
        r"(?<![\w-]) eyJ[\w-]{6,}+ \. [\w-]{2,}+ \. [\w-]*+",  # a JSON web token
        r"(?<!\d) \d{8,10}:AA[\w-]{30,}",  # a Telegram bot's token
        r"(?:hooks\.slack\.com/[a-z]++|discord(?:app)?\.com/api/webhooks)/ (?P<secret>(?=[\w/]{0,30}\d)[\w/-]{16,})",
        r"\$(?:2[aby]|[156y]|apr1|argon2id?)\$[\w./$=,+]{20,}",  # a password's hash
        rf"[?&][\w.\[\]-]{{1,40}}= (?P<secret>{EMAIL})",
        r"/ (?P<secret>[\w.+-]++%40[\w.-]++)",  # an email address in a URL's path
        r"(?<![\w-]) (?:[A-Z\d]{5}-){4}[A-Z\d]{5} (?![\w-]) (?<!XXXXX)",  # a product key
        r"(?<![\w-]) (?:\d{6}-){7}\d{6} (?![\w-])",  # BitLocker's recovery key
        r"(?i:\b(?:key|secret)) [\ -] (?P<secret>[\da-f]{32}(?:-\w+)?) \b",  # a GPG key's id has another length
        r"\blogin\ (?P<secret>[\da-f]{32,})",
        r"(?i)[?&](?:app_?id|code|ticket|access|otp|invite|reset)= (?P<secret>(?=[\w-]{0,9}\d)[\w.%-]{20,})",
    )
]


# By place.

_URL_USER = re.compile(r"""://(?P<whole>(?:[^\s/:?#]{0,100}:(?!\d++[/?])(?P<value>[^\s"]{1,200})|[\w-]++)@)[\w\[$<{]""")
# Commands that take a password after a short flag, or in a place of their own.
_PASSWORD_FLAGS = {
    r"mysql\w*|mariadb[\w-]*|7za?|(?:un)?rar": "-p",
    r"sshpass|mongo\w*|(?:docker|podman|az|oc|cf|registry) login|cqlsh|cypher-shell": r"-p\s?",
    r"sqlcmd|bcp|(?:un)?zip|mosquitto_[ps]ub|ipmitool": r"-P\s?",
    r"redis-cli|valkey-cli": r"-a\s",
    r"ldap\w+": r"-w\s?",
    r"openssl": r"-k\s",
    r"ssh-keygen": r"-[NP]\s",
    r"snmp\w+": r"-[cAX]\s(?!public\b|private\b)",
    r"lftp": r"-u\s[^\s,]{1,100},",
    r"sqlplus|rman|(?:exp|imp)dp": r"\w++/",
    r"net use|cmdkey|schtasks|xfreerdp": r"(?:/user:\S++\s(?!/)|/r?p(?:ass)?[:\s])",
    r"ConvertTo-SecureString": r"(?:-String\s)?(?=[\"'])",
    r"curl|wget|https?|xh": r"""(?:-[uUa]|--(?:proxy-)?user|--auth)[\s=]?["']?[^\s:]{0,100}:""",
    r"smbclient|rpcclient": r"""-U\s?["']?[^\s%]{1,100}%""",
}
_PLACES = [
    re.compile(pattern.replace("VALUE", _VALUE))
    for pattern in (
        *(rf"\b(?:{command})(?:\s++[^\s|]++){{0,16}}?\s{flag}VALUE" for command, flag in _PASSWORD_FLAGS.items()),
        r"\b(?:wpa_passphrase|net\suser)\s[^\s/]++\s(?!/|[a-z]++(?:\s|$))VALUE",
        r"\bhtpasswd\s-\w{0,4}b\w{0,4}(?:\s-\w++){0,3}\s\S++\s\S++\sVALUE",
        r"\becho\s(?:-n\s)?VALUE\s?\|\s?(?:sudo\s-S|(?:sudo\s)?chpasswd|[^|]{0,100}--password-stdin)",
        r"""(?i)\b(?:identified\s(?:with\s\w++\s)?by|set\spassword\s(?:for\s\S++\s)?=)\s(?=["'])VALUE""",
        r"""(?i)\b(?:with|encrypted|login|(?:user|role)\s\S++)\spassword\s(?=["'])VALUE""",
        r"""\s(?:-u|--user)[\s=]?(["'])[^\s:"']{1,100}:(?P<value>[^"']{1,200})\1""",
        r"""(?i)(?:auth|login|credentials?)\s?=?\s?\(\s?["'][^"']{0,100}["'],\s?(?=["'])VALUE""",
        r"(?i)\bauthorization\W{1,5}(?:bearer|basic|token|bot|api-?key)\s(?=\S{8})(?!(?-i:[a-z]++)\b)VALUE",
        r"(?<!\S)[\w.*-]++:(?:\d{4,5}|\*):[\w*-]++:[a-z][\w-]*+:(?!\d++\b)VALUE",  # a line of .pgpass
        # Secrets with spaces in them: a wallet's words, and the four groups of an app password.
        r"(?i:\b(?:(?:seed|recovery)[\s_](?:phrase|words)|mnemonic))(?:\s?[:=]|\sis)\s?[\"']?"
        r"(?P<value>(?:[a-z]{3,8},?\s){11,23}[a-z]{3,8})\b",
        r"(?i:password)(?:\s?[:=]|\sis)\s?(?P<value>(?:[a-z]{4}\s){3}[a-z]{4})\b",
        r"(?i)\b(?:pin|passcode|cv[vc]|(?:verification|security|recovery|backup)\scode)\sis\s(?P<value>\d{3,10})\b(?!\s(?:digit|char))",
    )
]
# These are also how a port, an image or a user's group is written.
_LIKELY_PLACES = [
    re.compile(pattern.replace("VALUE", _VALUE))
    for pattern in (
        r"(?<![\w:/.@-])(?!mailto)[\w.-]++:(?!//)(?P<value>[^\s/]{1,100})@(?!sha\d)[a-z\d]",
        r"(?i)\bpass(?:word|phrase)\s(?:for|of|on|to)(?:\s\S++){1,5}?\s(?:is|was):?\sVALUE",
        r"\b(?:enable|username\s\S++(?:\sprivilege\s\d++)?)\ssecret\s(?:\d\s)?VALUE",  # Cisco's IOS
        r"(?i)\bis\sVALUE\san?\s(?:good|strong|safe|secure|weak|bad)(?:\s\w++){0,2}?\spassword\b(?!\s(?:manager|hash))",
        r"(?:密码|密碼|パスワード|비밀번호)[是为為は는]\s?(?P<value>[!-~]{1,100})",
        r"(?<!\S)(?:-[uU]|--user(?:name)?)[\s=]?[\w.@-]++(?::|\s-[pP]\s?)VALUE",
        r"""(?i)(?:connect|bind|auth|begin|pw)\w{0,9}\([^()]{0,200}["'],\s?(?=["'][^"']{1,99}["']\))VALUE""",
    )
]
# Too many commands take a password to list. After a word about signing in, one is known by how people make them up:
# with digits for letters, or as a word, a number and a sign.
_SIGN_IN = re.compile(
    r"(?i)pass(?:w|phrase|code|in\b)|^pass\b|[_.-]pass\b|pw\b|secret|log[io]n|user|admin|root|auth|cred|jdbc:|\w@[\w.-]{1,100}:"
)
_MADE_UP = re.compile(
    r"""(?<![^\s:/='"]) (?=[A-Za-z\d!#$%*?@]{7}) (?=[a-z\d]*+[A-Z!#$%*])
        (?: [A-Za-z]++ [013457] (?![jv]|x\d|s[A-Z]) [a-z]++ (?=[A-Z\d!#$%*]) [A-Za-z\d]*+
          | [A-Za-z]{3,}+ (?: \d++(?=[!#$%*]) | [!#$%@]\d++ ) )
        (?:[!#$%*]++[A-Za-z\d]*+)*+ (?![\w(-]|\.\w)""",
    re.VERBOSE,
)


def _in_their_places(text: str) -> Iterator[Span]:
    for match in _URL_USER.finditer(text):
        if _is_literal(match["value"]) if match["value"] else _is_opaque(match["whole"]):
            yield match.span("whole")
    for patterns, is_secret in ((_PLACES, _is_literal), (_LIKELY_PLACES, _is_like_a_password)):
        for pattern in patterns:
            yield from (match.span("value") for match in pattern.finditer(text) if is_secret(_bare(match["value"])))
    if cue := _SIGN_IN.search(text):
        yield from (word.span() for word in _MADE_UP.finditer(text, cue.end()) if _is_like_a_password(word[0]))


# By name. A name is read in lower case, with its words joined by `_`.

_NAME = re.compile(r"(?i:\b(?:api|access|secret|private|license) (?=key))?[\w.-]++")
_NAME_AND_VALUE = re.compile(
    rf"(?P<name>{_NAME.pattern.replace(' ', '[ ]')})"
    r"""(?: (?P<assigned> ["']?\]? \s?(?:=>|:=|=(?!=))\s? | ["']\s?:\s?     # NAME=, "name":
                        | >(?=[^<]{1,200}</) | \((?=["'])                   # <name>, setName(
                        | ["'],\s?(?=["'][^"']{1,200}["']\s?\))             # define('NAME',
                        | ["']?,?\s++["']?value["']?[:=]\s? )               # name: NAME value:
          | (?P<colon> \s?[:\uff1a]\s*+ )
          | (?:'s)? \s++ (?:(?:is|are|was|to|set|ist|lautet|est|es|é|è|är|er|je|это):?\s)? )""" + _VALUE,
    re.VERBOSE,
)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\s.-]+")
_NAME_SUFFIX = re.compile(r"(?:_(?:base|value|b64|base64|hex|prod|dev|test|old|new)|_?\d{1,2})$")
_PASSWORD_NAME = re.compile(
    r"(?:pass(?:word|wd|wort|phrase|code)|(?<!by)(?<!com)(?<!sur)(?<!low)(?<!high)(?<!band)(?<!over)pass|pwd|secret"
    r"|contraseña|senha|passe|kennwort|wachtwoord|hasło|heslo|lösenord|passord|adgangskode|salasana|jelszó|şifre|parola"
    r"|пароль|密码|パスワード|비밀번호|(?:^|_|root|bind)(?:pw|psk|creds|credentials?)|_secret_id"
    r"|(?:admin|user|card|sim|auth)_pin|masterauth|mnemonic|seed_phrase)$"
)
_KEY_NAME = re.compile(
    r"(?:key|token|auth|authorization|bearer|(?:^|_)(?:sig|signature|salt|pat|jwt|sid|sk|cookie)|sess(?:ion)?_?(?:id)?)$"
)
# PASSWORD_DB says whose it is. PASSWORD_FILE and KEY_ID are about one.
_QUALIFIED_NAME = re.compile(
    r"(?:^|_)(?:pass(?:word|wd)?|secret|token|api_?key)_"
    r"(?!.*(?:id|name|file|path|url|uri|type|header|method|algorithm|hashers?|encryption|version|arn|ref|t)$)"
)
_SECRET_KEY_NAME = re.compile(
    r"(?:api|access|secret|private|account|auth|app|client|master|license|encryption|signing|shared|bot|refresh"
    r"|bearer|admin|subscription)_?(?:key|token)$"
)
_PUBLIC_NAME = re.compile(
    r"(?:^|_)(?:pub|public|publishable|host|primary|foreign|sort|partition|cache|object|s3|idempotency|routing|gpg"
    r"|recv|pad|eos|bos|unk|sep|cls|mask|page|unexpected|invalid|duplicate|existing|pull)_?(?:key|token|secret)$"
)
_TOPIC_BEFORE = re.compile(r"(?i)\b(?:forgot(?:ten)?|lost|recover|reset|remove|bypass|default) (?:\w+ )?$")
_SETTER_BEFORE = re.compile(r"\b(?:ENV|setx|setenv|(?:config|configure|secrets?) set) $")
_EVERYDAY_NAME = re.compile(
    r"(?i:(?:game|last|battle|multi|kee)?pass|passe|secret)|[A-Z][A-Za-z-]*[Pp]ass"
)  # or a brand
_ACCOUNT_BEFORE = re.compile(
    r"\b(?:user\w*|log ?[io]n|sign ?in|account|admin|root|e?mail|host|server|db|database|\w*sql|ssh|s?ftp|smtp|vpn|ssid"
    r"|wi ?fi|wlan|router|temp\w*|client|api|app|jwt|webhook|shared|signing|mot de)\b|@"
    r"|\b(?:with|and) (?:pass|secret)$"
)
_OWNER_BEFORE = re.compile(r"(?i)\b(?:my|our|the|his|her|new|old) $")
_CAPITALISED_BEFORE = re.compile(r"\b[A-Z][a-z]+ $")
_DIGIT_FOR_LETTER = re.compile(r"[A-Za-z][013457][a-z]")
_ASSIGNED_HEX = re.compile(
    r"""(?<![\w.-]) (?P<name>[\w.-]{2,60}+) (?P<quote>["'])? \s?(?:=|(?P<colon>:))\s? ["']?
        (?P<value>(?=\d*+[A-Fa-f]) [\dA-Fa-f]{32,}+) (?![\w-])""",
    re.VERBOSE,
)
_NAMES_A_HASH = re.compile(
    r"sha|md5|hash|digest|sum\b|sum_|commit|etag|fingerprint|thumbprint|blake|integrity|version|addr|image|container|trace"
    r"|(?:^|_)(?:[gu]?u?id|ids|oid|rev|revision|ref|tag|head|tree|parent|tx|txid|expected|actual|got|want|q|query)(?:$|_)"
)
_LOGIN_BEFORE = re.compile(r"(?i)(?:\b(?:user(?:name)?|login|email|host)\s?[:=]\s?\S+|\bmy|:)\s+$")


def _named(text: str) -> Iterator[Span]:
    done = 0
    for word in _NAME.finditer(text):
        name = _NAME_SUFFIX.sub("", _snake_case(word[0][-60:]))
        if word.start() < done or not any(kind.search(name) for kind in (_PASSWORD_NAME, _KEY_NAME, _QUALIFIED_NAME)):
            continue
        if _PUBLIC_NAME.search(name) or not (label := _NAME_AND_VALUE.match(text, word.start())):
            continue
        value = _bare(label["value"])
        is_variable = f"_{name}".endswith(f"_{_snake_case(value)}")  # self.api_key = api_key
        if _is_literal(value) and not is_variable and _is_named_secret(label, name, value[:100]):
            start, done = label.span("value")
            yield start, done if label["value"][0] in _QUOTES else start + len(value)


def _is_everyday_word(label: re.Match[str], before: str) -> bool:
    """As in "Game Pass: Ultimate2025". Such a word names a secret only at the start, or after talk of signing in."""
    name = label["name"]
    is_prose = label["colon"] != ":"  # prose has a space after its colon
    if not (is_prose and _EVERYDAY_NAME.fullmatch(name)) or (not before and name in ("pass", "secret")):
        return False
    is_stated = label["colon"] or label.string[label.end("name") : label.start("value")].strip()  # "my pass is …"
    if is_stated and name.islower() and _OWNER_BEFORE.search(before):
        return False
    if name.istitle() and (word := _CAPITALISED_BEFORE.search(before)):
        before = word[0]  # it is part of a title, whatever came before
    return not _ACCOUNT_BEFORE.search(_snake_case(f"{before} {name}").replace("_", " "))


def _assigned_hex(text: str) -> Iterator[Span]:
    """A long hexadecimal value that a setting holds is a key, unless the setting's name says what else it is."""
    for setting in _ASSIGNED_HEX.finditer(text):
        name = _snake_case(setting["name"])
        in_prose = setting["colon"] and not (setting["quote"] or "_" in setting["name"] or setting["name"].isupper())
        if not (in_prose or _NAMES_A_HASH.search(name) or _PUBLIC_NAME.search(name)):
            yield setting.span("value")


def _snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name).lower().strip("_")


def _is_named_secret(label: re.Match[str], name: str, value: str) -> bool:
    is_flag = label["name"].startswith("--")
    is_quoted = label["value"][0] in _QUOTES
    before = label.string[max(0, label.start() - 100) : label.start()]
    is_assigned = label["assigned"] or ("_" in name and _SETTER_BEFORE.search(before))
    # Prose does not write DB_PASSWORD: or --password, but may well write "password:".
    is_setting = is_assigned or is_flag or (label["colon"] and (is_quoted or "_" in name))
    if not is_setting and (
        label["name"].endswith(("_pass", "-pass")) or (name == "token" and _PUBLIC.fullmatch(value))
    ):
        return False  # nginx's proxy_pass, "two-pass x264", a coin's address
    if not (is_assigned or is_flag or is_quoted) and _is_everyday_word(label, before):
        return _is_opaque(value) or bool(_MADE_UP.match(value) and _DIGIT_FOR_LETTER.search(value))
    if _PASSWORD_NAME.search(name):
        if not is_setting and (_TOPIC_BEFORE.search(before) or (name == "secret" and not label["colon"])):
            return _is_opaque(value)
        if label["colon"] and not is_setting and name.startswith("passw"):
            is_setting = _LOGIN_BEFORE.search(before) or (not before and label.end("value") == len(label.string))
        return len(value) >= 4 if is_setting else _is_like_a_password(value)
    if not _KEY_NAME.search(name):
        return bool(is_setting) and _is_like_a_password(value)
    if _SECRET_KEY_NAME.search(name) and is_assigned:
        return len(value) >= 6
    if label["name"] == "AUTH":  # the command of Redis
        return _is_like_a_password(value)
    if is_setting and (_SECRET_KEY_NAME.search(name) or label["name"].isupper() or name.endswith("token")):
        return _is_like_a_password(value) or _is_opaque(value) or (len(value) >= 16 and value.isalnum())
    if name == "key" and not (label["assigned"] or label["colon"] or is_flag):
        return False  # "GPG key 3B4FE6ACC0B21F32"
    return _is_opaque(value)


# What a value looks like.

# What stands in for a secret in documentation, code and error messages.
_STAND_IN = re.compile(
    r"""\$\{.* | \$\(.* | \$[A-Z_][A-Z\d_]*(?:\W.*)? | \$[a-z_]+ | %\w+%? | [<{\[].* | --?[a-zA-Z][a-z-]*(?:=.*)?
      | [\W_]* | [\d.]+(?::\d+)+
      | (?:~|\.\.?|[A-Z]:)?[/\\][a-z.][\w./\\-]* | [a-z]+://.* | [A-Za-z_]+[(\[].*
      | [A-Za-z_]\w*(?:\.\w+)+[(\[].* | [a-z_]+(?:\.[A-Za-z_]+)+ | [A-Z]+(?:_[A-Z]+)+
      | (?i: (?:\w{1,8}[_-])? (?:x{3,}|\*{3,}|\.{3}|…) | your[a-z _-]* | [a-z _-]+[_-]here
           | (?:(?:my|db|api|hf|access|auth|secret|new|user|client)[_-]?)?(?:pass(?:word|wd)?|pwd|secret|key|token)
           | true|false|yes|no|on|off|none|null|nil|undefined|empty|dummy|ollama|lm-studio|not-needed|str|string|value
           | bytes|bool|boolean|text|varchar|secretstr
           | required|optional|missing|invalid|incorrect|expired|denied|failed|error|unknown|prompt|flag|option|argument
           | warning|parameter|variable|field|file|deprecated|not|is|in|vs|and|or|with|without|for|from|the
           | how|what|does|command|must|cannot )""",
    re.VERBOSE,
)
# Names that mix letters and digits as a password does: versions, error codes, standards and products.
_TECHNICAL = re.compile(
    r"""[A-Za-z_-]*\d+(?:\.[\dx]+)+[\w+-]* | 0x[\dA-Fa-f]{1,8} | [A-Z]{1,6}[_-]?\d+[A-Z]?(?:-[A-Z\d]+)* | \d+-?[a-z-]+
      | [A-Za-z]+(?:[_/:+-](?:[A-Za-z]+|[a-zA-Z]?\d{1,3}[a-zA-Z]?))+
      | (?i: (?:win(?:dows)?|ubuntu|debian|rhel|centos|fedora|macos|ios|iphone|ipad|android|galaxy|pixel|office|outlook
              |python|java|php|node|mysql|postgres(?:ql)?|oracle|sqlite|log4j|neo4j|auth|oauth|fido|wpa|sha|md|aes|rsa
              |pbkdf|argon|base|utf|ed|pkcs|[ehpr]s|tls|fail|ext|luks|raid|win|ps|llama|qwen|gpt|gemma|mistral)
             -?\d{1,5} (?:[a-z]{0,3}|(?:[_-]|with)[\w-]+) )""",
    re.VERBOSE,
)
_UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
_RUN = re.compile(r"[A-Za-z\d]+")
_CODE = re.compile(r"[A-Z]*\d+")  # a number, or an error's code


def _bare(value: str) -> str:
    """Without its quotes, or the punctuation that follows it."""
    if value[0] in _QUOTES:
        return value.strip(_QUOTES)
    return value.partition("</")[0].rstrip(",;.)}]?") or value


def _is_literal(value: str) -> bool:
    return not _STAND_IN.fullmatch(value[:300])


def _is_like_a_password(value: str) -> bool:
    """Letters with digits or symbols, as no word has them."""
    if len(value) < 6 or " " in value or not _is_literal(value):
        return False
    is_mixed = re.search("[A-Za-z]", value) and re.search(r"[\d!@#$%^&*]", value)
    return bool(is_mixed and not _TECHNICAL.fullmatch(value[:100])) or _is_opaque(value)


def _is_opaque(value: str) -> bool:
    """A generated value: hexadecimal, a UUID, or letters and digits that spell nothing."""
    runs = (run for run in _RUN.findall(value) if len(run) >= 12 and not _CODE.fullmatch(run))
    return bool(_UUID.search(value)) or any(
        _is_random(run) or (not run.isalpha() and _word_share(run) < (0.8 if run.islower() else 0.7)) for run in runs
    )


# By randomness.

_LONG_TOKEN = re.compile(r"[A-Za-z\d+/_-]{20,}=*")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_WORD = re.compile(r"(?=.{3})(?=.*[aeiouy])(?!.*(?:[^aeiouy]{5}|q[^ul]|[jvz][^aeiouys]))", re.IGNORECASE)
_BASE58 = "[1-9A-HJ-NP-Za-km-z]"
# Random, but public: wallet addresses, IPFS ids, mangled names, and the ids of requests, playlists and Google Docs.
_PUBLIC = re.compile(
    rf"""(?:.*/)? (?: 0x[\dA-Fa-f]{{40}} | [13LMDTrX]{_BASE58}{{25,33}} | {_BASE58}{{43,44}} | [48]{_BASE58}{{94}}
           | Qm{_BASE58}{{44}} | _?_[ZR][A-Z\d]\w+ | (?:req|msg|call|toolu|chatcmpl|price|sha\d{{3}})[_-].*
           | (?:PL|UC)[\w-]{{22,32}} | AAAA[BCE][23][NV].* | com/(?:track|album|artist|playlist|episode)/\w+
           | com/(?:(?:document|spreadsheets|presentation|forms|drawings|file)/(?:u/\d/)?d|drive/folders)/[\w/-]+ )""",
    re.VERBOSE,
)


def _random(text: str) -> Iterator[Span]:
    for token in _LONG_TOKEN.finditer(text):
        is_random = any(len(run) >= (24 if run.isalpha() else 16) and _is_random(run) for run in _RUN.findall(token[0]))
        is_fingerprint = text.endswith("SHA256:", 0, token.start())
        if is_random and not is_fingerprint and not _PUBLIC.fullmatch(token[0][:1000]):
            yield token.span()


def _is_random(run: str) -> bool:
    """A hash has one case, and a name such as PBKDF2WithHmacSHA256 is mostly words."""
    return len(run) >= 12 and run not in (run.lower(), run.upper()) and _word_share(run) < 0.55


def _word_share(run: str) -> float:
    """How much of it is words. An acronym or a number counts half."""

    def weight(piece: str) -> float:
        if piece.isdigit() or piece.isupper():
            return 0.5 * (len(piece) > 1)
        return 1 if piece in ("To", "Of", "In", "By", "Is", "Id", "On") else bool(_WORD.match(piece))

    return sum(len(piece) * weight(piece) for piece in _PIECE.findall(run)) / len(run)
