"""Why a node is not connected, as a cause and a cure."""

from typing import Literal

import httpx

Cause = Literal["unreachable", "clock", "refused", "certificate"]
# The SuperLink refuses a signature from 5 s ahead. The comparison is good to about a second.
_CLOCK_TOLERANCE = 4


class Fault(Exception):
    def __init__(self, cause: Cause, sentence: str) -> None:
        super().__init__(sentence)
        self.cause = cause


def wrong_clock(error: float | None) -> str | None:
    """`error` is the seconds by which this machine is ahead of the coordinator's."""
    if error is None or abs(error) <= _CLOCK_TOLERANCE:
        return None
    return (
        f"This machine's clock is {abs(error):.0f} seconds {'ahead of' if error > 0 else 'behind'} "
        "the coordinator's, so have both machines take their time from a time server."
    )


def diagnose(error: Exception, address: str, clock_error: float | None, *, refused: bool) -> Fault:
    """`refused` is whether the SuperLink said that it would not let the node join."""
    status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
    unsigned = status == httpx.codes.UNAUTHORIZED
    if unsigned and (clock := wrong_clock(clock_error)):
        return Fault("clock", clock)
    if unsigned or refused:
        return Fault(
            "refused",
            f"The coordinator at {address} refused this node, so have them register its node.pub, "
            "or wait a minute if this node has just stopped or is running elsewhere.",
        )
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return Fault(
            "certificate",
            f"The certificate at {address} does not match ca.crt or that address, so check "
            "superlink in site.toml and this machine's date, and ask the coordinator for their "
            "current ca.crt.",
        )
    detail = f"HTTP status {status}" if status else str(error) or type(error).__name__
    return Fault(
        "unreachable",
        f"The coordinator at {address} does not answer ({detail}), so if that lasts, check "
        "superlink in site.toml and any proxy, and ask whether their gateway and SuperLink run.",
    )
