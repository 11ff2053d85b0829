"""Tells a qualifier, which says where an object stands, from a destination, which says where it should go.

In "put the bowl on the stove on the plate", "on the stove" is a qualifier: it picks one bowl, and has no other role.
"""

import re

from vlashift.language.naming import EXACT_SCORE
from vlashift.language.references import filter_by_position
from vlashift.language.referents import FETCH_VERB, PUT_VERB, RELATION_PATTERNS, TRAILING_ARTICLES, Referent
from vlashift.language.scene_description import SceneDescription

_RELATIVE_CLAUSE = r"(?:, )?(?:(?:that|which) (?:is|are|sits|stands|lies|rests) |(?:is )?(?:currently|now) )"
"""Matches words that can only describe the present, such as the "that is" of "the bowl that is on the stove"."""
_PARTICIPLES = r"(?:(?:located|positioned|situated|sitting|standing|lying|resting|placed|found|currently|right) )*"
"""Matches the words that may pad a preposition, such as the "sitting right" of "the bowl sitting right by the mug"."""
_QUALIFIER_LINK = re.compile(
    rf"(?P<relative_clause>{_RELATIVE_CLAUSE})?{_PARTICIPLES}"
    rf"(?:{'|'.join(RELATION_PATTERNS.values())}){TRAILING_ARTICLES}"
)
"""Matches all that may stand between an object and its landmark, such as "that is sitting on the"."""
_PAUSE = re.compile(r"[,.]|\b(and|so|then)\b")
"""Matches what parts two prepositional phrases, such as the "and" of "on the stove and in the drawer"."""

_READINGS = {"from": ("on", "in", "next to"), "on": ("on", "in"), "in": ("in", "on"), "top of": ("on",)}
"""The spatial relations that a spoken one may stand for, with the likeliest first."""


def apply_qualifiers(referents: list[Referent], description: SceneDescription) -> list[Referent]:
    """Return the referents that are not qualifiers, each narrowed in place by the qualifiers that follow it.

    Args:
        referents: A sentence's referents, in order.
        description: The scene.
    """
    # The explicit ones go first, so that they are not mistaken for a destination when the others are judged.
    referents = _apply_pass(referents, description, only_explicit=True)
    return _apply_pass(referents, description, only_explicit=False)


def _apply_pass(referents: list[Referent], description: SceneDescription, only_explicit: bool) -> list[Referent]:
    """Go through the referents once, and fold each qualifier into the referent before it."""
    kept: list[Referent] = []
    remaining = list(referents)
    while remaining:
        referent = remaining.pop(0)
        if not kept or not _is_qualifier(referent, kept, remaining, description, only_explicit):
            kept.append(referent)
            continue
        head = kept[-1]
        landmarks = [referent]
        if referent.relation == "between" and remaining:
            landmarks.append(remaining.pop(0))
        # "The top drawer in the cabinet" tells no drawer from another.
        if not head.side and all(landmark.scores for landmark in landmarks):
            head.narrow_to(_filter_by_landmarks(head, landmarks, description))
        head.text_after = landmarks[-1].text_after
    return kept


def _filter_by_landmarks(head: Referent, landmarks: list[Referent], description: SceneDescription) -> list[str]:
    """Return the names of the head's objects that stand where its landmarks say."""
    spoken_relation = landmarks[0].relation
    landmark_names = [landmark.best_names for landmark in landmarks]
    # A loose name, such as "the dish", may fit several kinds, and its position then decides.
    loosely_named = [name for name, score in head.scores.items() if score < EXACT_SCORE]
    for candidates in (head.best_names, loosely_named):
        for relation in _READINGS.get(spoken_relation, (spoken_relation,)):
            if names := filter_by_position(candidates, relation, landmark_names, description):
                return names
    return []


def _is_qualifier(
    referent: Referent,
    earlier: list[Referent],
    later: list[Referent],
    description: SceneDescription,
    only_explicit: bool,
) -> bool:
    """Return whether a referent says where the one before it stands, and not where that should go."""
    head = earlier[-1]
    link = _QUALIFIER_LINK.fullmatch(referent.text_before)
    if not link or not referent.relation or referent.is_pronoun or head.is_pronoun:
        return False
    if description.mark in head.scores or description.mark in referent.scores:
        return False
    # "From the stove" and "that is on the stove" are explicit: neither can be a destination.
    if referent.relation in ("from", "between") or link["relative_clause"]:
        return True
    return not only_explicit and _is_implicit_qualifier(referent, earlier, later, description)


def _is_implicit_qualifier(
    referent: Referent, earlier: list[Referent], later: list[Referent], description: SceneDescription
) -> bool:
    """Judge a bare "on the stove" by the rest of the sentence, and at last by the scene."""
    head = earlier[-1]
    # A destination or a part is not itself moved, as in "on the plate near the stove".
    if head.relation or head.side:
        return referent.relation != "to"

    # The destination follows at once in "put the bowl on the stove on the plate".
    following = next((other for other in later if not other.is_pronoun or other.relation), None)
    destination_follows = following is not None and bool(following.relation)
    if destination_follows and later[0] is following and not _PAUSE.search(later[0].text_before):
        return True

    # It comes with a second verb in "take the bowl on the stove and put it on the plate".
    has_put_verb = bool(PUT_VERB.search(head.text_before))
    is_fetched = bool(FETCH_VERB.search(head.text_before)) and not has_put_verb
    if destination_follows and is_fetched and referent.relation != "to":
        return True

    # Where the sentence can do without this destination, as "lift the bowl on the stove" can, the scene decides.
    destination_leads = bool(earlier[0].relation)
    can_do_without = destination_follows or is_fetched or destination_leads
    verb_needs_it = has_put_verb and not destination_leads
    if not can_do_without or verb_needs_it or not referent.scores:
        return False
    return bool(_filter_by_landmarks(head, [referent], description))
