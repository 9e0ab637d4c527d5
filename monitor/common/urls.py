"""Removes the secrets from URLs, for keys, logs and errors."""

import re

# Also matches `scheme:/host`, which is what `Path` makes of a URL.
IN_TEXT = re.compile(r"(?<=\w):(//?)(\S*[^\s'\",:;.)])")
WELL_FORMED = re.compile(
    r"([^?]*://(?:[^/?]*@)?(?:\[[^]]*]|[^:/?@]*)(?::\d+)?(?:/[^?]*)?)\?[\w.-]+="
)


def redacted(url: str) -> str:
    """The URL without its password and query, which may hold a signature. A path is unchanged."""
    if "://" not in url:
        return url
    # Cut a well-formed URL's query first, so that an `@` in it is not taken to end a password.
    url = found[1] if (found := WELL_FORMED.match(url)) else url
    # People leave `/`, `?` and `@` in passwords unescaped, so this cuts up to the last `@`.
    return re.sub(r"(?<=://)[^/@]*:.*@|(?<=://)[^/]*@", "", url).partition("?")[0]


def host_only(url: str) -> str:
    """The URL's scheme and host alone, since many cameras take their password in the path."""
    return "/".join(redacted(url).split("/")[:3])


def with_urls_redacted(text: str) -> str:
    return IN_TEXT.sub(lambda found: f":{found[1]}{redacted(f'://{found[2]}')[3:]}", text)


def without_secrets_of(url: str, text: str) -> str:
    """Masks the URL's secret pieces in the text.

    A client that misreads a URL quotes pieces of it in its errors, as a bucket, a host or a port.
    """
    pieces = set(re.split(r"[:/?@#&=]", url)) - set(re.split(r"[:/@#&=]", redacted(url)))
    for piece in sorted(filter(None, pieces), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(piece)}(?![^\W_])", "***", text)
    return text
