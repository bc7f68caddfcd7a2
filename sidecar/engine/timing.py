"""What one round shows of how fast the model server reads a prompt."""

from math import inf

from sidecar.engine.estimates import TokenRange
from sidecar.protocols.results import ModelOutput, Wait
from sidecar.upstream.profile import ReadingSpeed

LEAST_TOKENS = 200  # a shorter read shows mostly the time that any request takes
_KEY_CHARS = 300  # a prompt cache is of no use to a text that differs this early


def reading_speed(output: ModelOutput, new_text: str, before: ModelOutput | None) -> ReadingSpeed | None:
    """`new_text` is the evidence that no earlier round held. `before` is this request's previous round."""
    timing = output.timing
    if timing and timing.tokens:
        speed = timing.tokens / timing.seconds
        return ReadingSpeed(speed, speed, is_exact=True) if timing.tokens >= LEAST_TOKENS else None
    if not new_text:
        return None
    if output.cached_tokens:
        fewest = most = output.prompt_tokens - output.cached_tokens
        text_key = None
    else:  # the server has read the new text, and perhaps all the rest too
        estimate = TokenRange.of(new_text)
        fewest = min(estimate.low, output.prompt_tokens or estimate.low)
        most, text_key = output.prompt_tokens or 2 * estimate.high, hash(new_text[:_KEY_CHARS])
    if fewest < LEAST_TOKENS:
        return None
    if timing:
        return ReadingSpeed(fewest / timing.seconds, most / timing.seconds, text_key)
    if not (wait := output.wait) or wait.seconds <= 0:
        return None
    only_read = not (_wrote_unseen(output, wait) or _may_have_queued(wait, most, before))
    return ReadingSpeed(fewest / wait.seconds, most / wait.seconds if only_read else inf, text_key)


def _wrote_unseen(output: ModelOutput, wait: Wait) -> bool:
    """Whether the wait holds writing too: of a reply that was not streamed, or of thinking that the server hides."""
    if not wait.until_first_token:
        return True
    return not output.reasoned and output.completion_tokens > TokenRange.of(str(output.text)).high * 3 // 2 + 20


def _may_have_queued(wait: Wait, tokens: int, before: ModelOutput | None) -> bool:
    """A queue of requests that bypass the sidecar shows where a much shorter prompt has waited about as long."""
    if wait.beside_others:
        return True
    if not (before and before.wait):
        return False
    return before.wait.seconds > wait.seconds / 2 and before.prompt_tokens < tokens * 3 // 4
