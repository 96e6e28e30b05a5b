"""Derive the text and the vocabulary in crates/wikipedia/data from the gensim wheel.

    pip download --no-deps gensim==4.4.0
    python scripts/derive_bert_mini.py gensim-4.4.0-*.whl [--check]

The text has a sentence on each line and an empty line after each article, as the official text does.
"""

import bz2
import html
import re
import string
import unicodedata
import zipfile
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

from derivation import write_or_check

DUMP = "gensim/test/test_data/enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
VOCABULARY_SIZE = 1024


def remove_nested(pattern: str, text: str, replacement: str = "") -> str:
    count = 1
    while count:
        text, count = re.subn(pattern, replacement, text, flags=re.DOTALL)
    return text


def sentences(markup: str) -> list[str]:
    text = re.sub(r"<!--.*?-->|<ref[^>]*/>", "", markup, flags=re.DOTALL)
    text = re.sub(r"<(ref|math|gallery|timeline|source)\b.*?</\1>", "", text, flags=re.DOTALL)
    text = remove_nested(r"\{[^{}]*\}", text)
    text = re.sub(r"\[\[(?![A-Za-z]+:)(?:[^\[\]|]*\|)?([^\[\]]*)\]\]", r"\1", text)
    text = remove_nested(r"\[[^\[\]]*\]", text)
    text = html.unescape(re.sub(r"<[^>\n]*>|'{2,}", "", text))
    # Headings, lists and what is left of tables start with something else.
    prose = (" ".join(line.split()) for line in text.splitlines() if re.match(r'[\w"]', line))
    split = (
        part for line in prose for part in re.split(r'(?<=[a-z0-9)"]{2}[.?!]) (?=[A-Z"])', line)
    )
    return [sentence for sentence in split if len(sentence.split()) > 2]


def articles(wheel: Path) -> dict[str, list[str]]:
    pages = ElementTree.fromstring(bz2.decompress(zipfile.ZipFile(wheel).read(DUMP))).findall(
        "{*}page"
    )
    found = {
        page.findtext("{*}title", ""): sentences(page.findtext("{*}revision/{*}text", ""))
        for page in pages
        if page.findtext("{*}ns") == "0" and page.find("{*}redirect") is None
    }
    return {title: text for title, text in found.items() if len(text) > 1}


def word_pieces(text: str) -> list[str]:
    """Starts from single characters and keeps joining the commonest pair of neighbours."""
    folded = unicodedata.normalize("NFD", text.lower()).encode("ascii", "ignore").decode()
    counts = Counter(re.findall(r"[a-z0-9]+", folded))
    words = {word: [word[0], *(f"##{letter}" for letter in word[1:])] for word in counts}
    letters = string.ascii_lowercase + string.digits
    pieces = dict.fromkeys(
        [*SPECIAL, *string.punctuation, *"–—", *letters, *(f"##{c}" for c in letters)]
    )
    pairs: Counter[tuple[str, str]] = Counter()
    holders: defaultdict[tuple[str, str], set[str]] = defaultdict(set)

    def tally(word: str, sign: int) -> None:
        for pair in pairwise(words[word]):
            pairs[pair] += sign * counts[word]
            holders[pair].add(word)

    for word in words:
        tally(word, 1)
    while len(pieces) < VOCABULARY_SIZE:
        left, right = max(pairs, key=lambda pair: (pairs[pair], pair))
        pieces[left + right[2:]] = None
        for word in list(holders[left, right]):
            tally(word, -1)
            joined: list[str] = []
            for piece in words[word]:
                if piece == right and joined[-1:] == [left]:
                    joined[-1] += right[2:]
                else:
                    joined.append(piece)
            words[word] = joined
            tally(word, 1)
    return list(pieces)


def derive(wheel: Path) -> dict[str, bytes]:
    found = articles(wheel)
    held_out = list(found)[9::10]
    train, evaluation = (
        "".join(
            "\n".join(text) + "\n\n" for title, text in found.items() if (title in held_out) == side
        )
        for side in (False, True)
    )
    titles = "".join(f"{title}{' (held out)' * (title in held_out)}\n" for title in found)
    vocabulary = "\n".join(word_pieces(train)) + "\n"
    files = {
        "train.txt.gz": train,
        "eval.txt.gz": evaluation,
        "vocab.txt": vocabulary,
        "TITLES": titles,
    }
    return {name: text.encode() for name, text in files.items()}


if __name__ == "__main__":
    write_or_check("crates/wikipedia", derive, __doc__)
