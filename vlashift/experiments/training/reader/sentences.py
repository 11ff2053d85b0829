"""Words a plot as a sentence, and keeps the place of each noun phrase in it."""

import re
from dataclasses import dataclass
from random import Random
from string import ascii_lowercase

from vlashift.experiments.training.reader import things
from vlashift.experiments.training.reader.exclusion import is_held_out
from vlashift.experiments.training.reader.grammar import FORMS, draw, expand, inflect, rules
from vlashift.experiments.training.reader.plots import PLOTS, SINGLE_STEPS, Act, Plot, cast, draw_plot
from vlashift.experiments.training.reader.things import NOUNS, Thing, weighted
from vlashift.language.grammar import indefinite_article
from vlashift.language.model.labels import FOREIGN, NOTHING, REFUSALS, UNABLE, VERDICTS
from vlashift.language.scene_description import DRAWER_LEVELS

_FRAMES = {"request": 69, "mixed": 8, NOTHING: 17, UNABLE: 4, FOREIGN: 2}
_UNASKED_PLOTS = SINGLE_STEPS | {name: (8, PLOTS[name][1]) for name in ("open_put", "put_close", "heat", "pair")}
_UNASKED_PLOTS |= {name: (70, PLOTS[name][1]) for name in ("open", "turn_on")}
_CLAUSES = (*FORMS, "state", "result", "fact", "said", "ask")
_ARTICLES = {
    "one": "(the|the|the|the|the|the|the|the|the|the|the|(that|this|my|our|your|a|))",
    "both": "(both|both|both the|both of the|the two|the pair of|each of the two|the 2|both of those|those two)",
    "all": "(the|all the|all of the|all|each of the|those|every one of the)",
}
_SLOT = re.compile(r"\{(\w+)(?: (\w+))?\}")


@dataclass(frozen=True)
class Sentence:
    """A training sentence.

    Attributes:
        text: Its words, in lower case.
        verdict: One of `VERDICTS`.
        mentions: Each noun phrase's first character, the one after its last, and its object.
        acts: The steps that it asks for, in order.
    """

    text: str
    verdict: str
    mentions: list[tuple[int, int, Thing]]
    acts: list[Act]


def draw_sentence(rng: Random) -> Sentence:
    """Draw a sentence that has no held-out phrase."""
    while True:
        sentence = _draw_any_sentence(rng)
        if not is_held_out(sentence.text):
            return sentence


def _draw_any_sentence(rng: Random) -> Sentence:
    """Draw a sentence of any kind, with chatter and slips at times."""
    frame = weighted(_FRAMES, rng)
    plot = draw_plot(rng, PLOTS if frame == "request" or (frame == "mixed" and rng.random() < 0.4) else _UNASKED_PLOTS)
    acts = [] if frame in REFUSALS else [act for act in plot.acts if act.is_asked]
    writer = _Writer(rng)
    template = writer.draw_frame(frame, plot)
    if frame != FOREIGN:
        template = " ".join([_sometimes("$lead", 0.25, rng), template, _sometimes("$tail", 0.25, rng)])
    marked = _add_slips(writer.fill(expand(template, rng), plot, "do"), rng)

    text = ""
    mentions = []
    for before, number, words in re.findall(r"([^<]*)(?:<(\d+) ([^<>]*)>|$)", marked):
        text += before
        if words:
            mentions.append((len(text), len(text) + len(words), writer.mentioned[int(number)]))
            text += words
    verdict = VERDICTS[min(len(REFUSALS) + len(acts), len(VERDICTS)) - 1] if acts else frame
    return Sentence(text, verdict, mentions, acts)


class _Writer:
    """Fills the slots of one sentence. It writes a noun phrase as `<3 black bowl>`, where 3 numbers its object."""

    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self.mentioned: list[Thing] = []

    def draw_frame(self, rule: str, plot: Plot) -> str:
        """Draw a frame whose every clause the plot has wordings for."""
        while True:
            frame = draw(rule, self._rng)
            if all(f"{plot.name}.{clause}" in rules() for clause in re.findall(r"\{(state|result|said)\}", frame)):
                return frame

    def fill(self, template: str, plot: Plot, form: str) -> str:
        """Inflect a template's verbs, and fill its slots from a plot."""
        return _SLOT.sub(lambda slot: self._fill_slot(slot[1], slot[2], plot, form), inflect(template, form))

    def _fill_slot(self, slot: str, argument: str | None, plot: Plot, form: str) -> str:
        """Return the words for one slot, such as `{doing 2}`, `{to}` or `{it o}`."""
        rng = self._rng
        if slot in _CLAUSES:
            if argument or (slot == "fact" and plot.name not in SINGLE_STEPS):
                plot = self._single_step(plot, int(argument or 1))
            return self._write_clause(slot, plot, form)
        if slot in ("to", "at", "toit"):
            return self._write_destination(slot, plot.acts[int(argument or 1) - 1])
        if slot == "x":
            return self._write_phrase(things.draw_thing(things.draw_meaning(NOUNS, rng), rng))
        if slot == "whole":
            return self._write_phrase(things.draw_thing("cabinet", rng))
        if slot in plot.cast or (len(slot) == 1 and slot != "a"):
            return self._write_phrase(cast(plot, slot, rng))

        thing = plot.cast[argument] if argument else plot.acts[0].object
        if slot in ("where", "from"):
            return self._write_position(thing, slot)
        if slot in ("it", "is"):
            return {"it": ("it", "them"), "is": ("is", "are")}[slot][thing.number != "one"]
        if slot == "part":
            return self._mark(thing, expand(f"$side.{thing.side} ($drawer|$drawer_or_slot)", rng))
        if slot == "a" and not argument:
            return self._write_phrase(thing, "a")
        if slot in ("short", "one"):
            return f"the {self._mark(thing, getattr(thing, slot))}"
        return self._write_noun(thing, {"bare": None, "a": "a", "words": ""}[slot])

    def _single_step(self, plot: Plot, number: int) -> Plot:
        """Return a plot of one of a plot's steps, or for number 0 of a new step that nobody asks for."""
        act = plot.acts[number - 1] if number else draw_plot(self._rng, _UNASKED_PLOTS).acts[0]
        # A step that is ruled out often shares its object with one that is asked for, which keeps its own mention.
        if not number and act.target and plot.acts[0].target and self._rng.random() < 0.2:
            shared = plot.acts[0].object
            act.object = Thing(shared.meanings, shared.short, shared.short, colour=None, number=shared.number)
        return Plot(act.skill, [act])

    def _write_clause(self, clause: str, plot: Plot, form: str) -> str:
        """Word a whole plot as one kind of clause. A plain `{do}` keeps the form of the clause around it."""
        if clause == "ask":
            return self.fill(self.draw_frame("request", plot), plot, "do")
        if clause != "do":
            form = clause if clause in FORMS else "do"
        part = "do" if clause in FORMS else clause
        rule = f"{plot.name}.{part}"
        if plot.name in SINGLE_STEPS:
            (act,) = plot.acts
            plot = Plot(plot.name, plot.acts, {"o": act.object} | ({"t": act.target} if act.target else {}))
            variant = "drawer" if act.object.side in DRAWER_LEVELS and act.object.one else act.relation
            special = f"{plot.name}_{variant.replace(' ', '_')}.{part}"
            if special in rules() and self._rng.random() < (0.4 if variant == "drawer" else 0.2):
                rule = special
        return self.fill(draw(rule, self._rng), plot, form)

    def _write_destination(self, slot: str, act: Act) -> str:
        """Word where a step's object goes. `{at}` words it as a place, and `{toit}` with a pronoun."""
        assert act.target
        template = draw(f"to.{act.relation.replace(' ', '_')}", self._rng)
        if slot == "at":
            template = re.sub(r"\b(on|in) ?to\b", r"\1", template)
            template = re.sub(r"^(?:\w+ )?(?:to|towards?) (?!the (?:left|right))", "at ", template)
        if slot == "toit":
            return template.replace("{t}'s", "its").replace("{t}", "it")
        return template.replace("{t}", self._write_phrase(act.target))

    def _write_phrase(self, thing: Thing, article: str | None = None) -> str:
        """Word an object with its position, or more briefly if it has been mentioned."""
        if thing in self.mentioned:
            return f"the {self._mark(thing, self._rng.choice([thing.words, thing.short]))}"
        words = self._write_noun(thing, article)
        if thing.position:
            link = _sometimes("$thats", 0.45, self._rng)
            slot = "from" if not link and self._rng.random() < 0.2 else "where"
            return f"{words} {link} {self._write_position(thing, slot)}"
        is_plain = not thing.side and not thing.after and max(thing.meanings, key=thing.meanings.__getitem__) != "table"
        return f"{words} {_sometimes('$nowhere', 0.03 if is_plain else 0, self._rng)}".strip()

    def _write_noun(self, thing: Thing, article: str | None) -> str:
        """Word an object without its position. With no article given, one is drawn."""
        if article is None or thing.number != "one":
            article = expand(_ARTICLES[thing.number], self._rng)
        if article == "a":
            article = indefinite_article(thing.words)
        if thing.words.startswith(("where ", "what ", "something ")):
            article = ""
        return f"{article} {self._mark(thing, thing.words)} {thing.after}".strip()

    def _write_position(self, thing: Thing, slot: str) -> str:
        """Word where an object stands, or with `{from}` where it is taken from."""
        key = thing.position.replace(" ", "_")
        template = draw(f"{slot}.{key}" if f"{slot}.{key}" in rules() else f"where.{key}", self._rng)
        for name, landmark in zip(("{l}", "{m}"), thing.landmarks, strict=False):
            template = template.replace(name, self._write_phrase(landmark))
        return template

    def _mark(self, thing: Thing, words: str) -> str:
        """Mark some words as a mention of an object."""
        if thing not in self.mentioned:
            self.mentioned.append(thing)
        return f"<{self.mentioned.index(thing)} {words}>"


def _sometimes(template: str, chance: float, rng: Random) -> str:
    """Expand a template with some chance, and else return nothing."""
    return expand(template, rng) if rng.random() < chance else ""


def _add_slips(text: str, rng: Random) -> str:
    """Tidy a text's spacing, and at times drop its punctuation or its articles, or misspell a word."""
    if rng.random() < 0.3:
        text = re.sub(r"[.,;:!?]| - ", " ", text)
        text = re.sub(r"['-]", "", text) if rng.random() < 0.5 else text
    elif rng.random() < 0.5 and not text.rstrip().endswith(("?", "!", ".")):
        text += rng.choice("....!")
    if rng.random() < 0.04:
        text = re.sub(r"\bthe ", "", text)
    words = list(re.finditer(r"[a-z]{3,}", text))
    if words and rng.random() < 0.12:
        for word in sorted(rng.sample(words, min(len(words), rng.choice([1, 1, 2]))), key=lambda word: -word.start()):
            text = text[: word.start()] + misspell(word[0], rng) + text[word.end() :]
    return re.sub(r" (?=[.,;:!?'])", "", " ".join(text.split()))


def misspell(word: str, rng: Random) -> str:
    """Drop, double, swap or replace a letter of a word.

    Args:
        word: A word of three letters or more.
        rng: Chooses the slip.
    """
    index = rng.randrange(1, len(word) - 1)
    first = word[index]
    second = word[index + 1]
    slip = rng.choice([second, first, first + first + second, second + first, rng.choice(ascii_lowercase) + second])
    return word[:index] + slip + word[index + 2 :]
