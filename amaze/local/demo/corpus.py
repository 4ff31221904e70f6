"""Notes on six animals, and a keyword search over them."""

import math
import re

NOTES = {
    "ants": (
        "Leafcutter ants grow a fungus on the leaves that they carry to the nest.",
        "Desert ants find their way home by counting steps and reading polarized light.",
        "Fire ants survive floods by linking their bodies into a raft.",
    ),
    "bats": (
        "Bats are the only mammals capable of powered flight.",
        "Vampire bats share their meals with hungry members of the roost.",
        "Many bats find their way in the dark by the echoes of their own calls.",
    ),
    "bees": (
        "Honey bees steer by the sun, and dance to show others the way to flowers.",
        "Bumblebees warm up for flight by shivering their wing muscles.",
        "Worker bees build the comb from wax that they secrete.",
    ),
    "beetles": (
        "Bombardier beetles defend themselves with a boiling chemical spray.",
        "Dung beetles keep a straight course at night by the glow of the Milky Way.",
        "Fireflies are beetles that court with flashes of light.",
    ),
    "salmon": (
        "Most Pacific salmon die soon after they spawn.",
        "Salmon owe their pink flesh to pigments in the crustaceans that they eat.",
        "Salmon find the stream where they hatched by its smell.",
    ),
    "turtles": (
        "The temperature of the nest decides the sex of sea turtles.",
        "Loggerhead turtles find their way across oceans by the Earth's magnetic field.",
        "Leatherback turtles feed mostly on jellyfish.",
    ),
}


def words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]+", text.lower()))


def best_note(topic: str, terms: set[str]) -> str:
    """Return the note on `topic` that best matches `terms`. Rare words count for more."""
    corpus = [words(note) for notes in NOTES.values() for note in notes]

    def rarity(term: str) -> float:
        return math.log(len(corpus) / sum(term in note for note in corpus))

    return max(NOTES[topic], key=lambda note: sum(map(rarity, terms & words(note))))
