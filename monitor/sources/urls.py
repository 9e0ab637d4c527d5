"""URLs without their secrets, for keys, logs and errors."""

import re


def redacted(url: str) -> str:
    """With no password and no query, which may hold a signature. A local path is unchanged."""
    if "://" not in url:
        return url
    # People leave `/`, `?` and `@` in passwords unescaped, so this cuts up to the last `@`.
    return re.sub(r"(?<=://)[^/@]*:.*@|(?<=://)[^/]*@", "", url).partition("?")[0]


def host_only(url: str) -> str:
    """Many cameras take their password in the path."""
    return "/".join(redacted(url).split("/")[:3])
