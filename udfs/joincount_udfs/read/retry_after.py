"""How long a busy server asks to be left alone, and whether to wait that long."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aiobotocore.awsrequest import AioAWSResponse  # type: ignore[import-untyped]
    from aiobotocore.client import AioBaseClient  # type: ignore[import-untyped]

SHORTEST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.05, 120
ATTEMPTS = 10  # many requests share one rate limit, so each may be turned away several times


class GaveUpError(Exception):
    """The server asks for too long a wait, or has asked too often."""


def seconds_to_wait(status: int, headers: Mapping[str, str], attempt: int) -> float | None:
    """Before the next attempt. None unless the answer has a Retry-After that can be understood."""
    seconds = _seconds_asked(headers) if status in (429, 503) else None
    if seconds is None:
        return None
    if seconds > LONGEST_WAIT_SECONDS:
        raise GaveUpError(
            f"the server answered {status} and asked for a wait of {math.ceil(seconds):,} s, but joincount "
            f"waits at most {LONGEST_WAIT_SECONDS} s; count again later"
        )
    if attempt >= ATTEMPTS:
        raise GaveUpError(f"the server answered {status}, on each of {attempt} attempts")
    return max(seconds, SHORTEST_WAIT_SECONDS)


def obey_in_s3(client: "AioBaseClient") -> None:
    """Left alone, botocore asks again after pauses of its own choosing."""
    client.meta.events.register_first("needs-retry.s3", _seconds_for_botocore, unique_id=__name__)


def _seconds_for_botocore(
    response: "tuple[AioAWSResponse, object] | None", attempts: int, **_: object
) -> float | None:
    if response is None:
        return None
    answer, _parsed = response
    return seconds_to_wait(answer.status_code, answer.headers, attempts)


def _seconds_asked(headers: Mapping[str, str]) -> float | None:
    """Retry-After holds seconds, or a date."""
    asked = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]{1,30}(\.[0-9]+)?", asked):
        return float(asked)
    if not (then := _time_of(asked)):
        return None
    now = _time_of(headers.get("Date", "")) or datetime.now(UTC)  # the server's clock may differ from ours
    return (then - now).total_seconds()


def _time_of(text: str) -> datetime | None:
    from email.utils import parsedate_to_datetime

    try:
        time = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
