"""The order of a table's steps. The assets' dependencies and the jobs are both made from it."""

# Each asset, with those that it follows. `verdicts` feeds `binned` too, but that would close a cycle.
STEPS: dict[str, list[str]] = {
    "raw": [],
    "typed": ["raw"],
    "binned": ["typed"],
    "shards": ["binned"],
    "model": ["shards"],
    "live_model": ["model"],
    "scores": ["typed", "live_model"],
    "findings": ["scores"],
    "published": ["findings"],  # only for a table that has `publish` set
    "review_queue": ["findings"],
    "verdicts": ["review_queue"],
}


def up_to(step: str) -> set[str]:
    """A step and all that come before it."""
    return {step}.union(*map(up_to, STEPS[step]))


INTAKE = up_to("typed")
TRAINING = up_to("live_model") - INTAKE
SCORING = up_to("review_queue") - INTAKE - TRAINING
