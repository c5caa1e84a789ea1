// The text box. Its words keep the model's times and marks for as long as they stay as the model wrote them.

const SURE = 0.8; // a word with less confidence is marked
// A CTC model fires briefly, somewhere within a word, so the sound reaches past the word's own times.
const BEFORE = 0.2;
const AFTER = 0.35;

export class Editor {
  #heard = [];
  #duration = 0;
  /** The words in the box: text, from and to (in characters), start and end (in seconds), isDoubtful, element. */
  words = [];

  constructor(box, marks) {
    this.box = box;
    this.marks = marks;
  }

  open(clip, text) {
    this.#duration = clip.duration;
    this.#heard = clip.words.flatMap(([written, start, end, confidence], n) =>
      written.split(" ").map((part) => ({
        text: part,
        start: Math.max(0, start - BEFORE, Math.min(start, clip.words[n - 1]?.[2] ?? 0) - 0.05),
        end: Math.min(clip.duration, end + AFTER, Math.max(end, clip.words[n + 1]?.[1] ?? Infinity) + 0.05),
        isDoubtful: confidence < SURE,
      })),
    );
    this.box.value = text;
    this.update();
  }

  update() {
    const text = this.box.value;
    const typed = [...text.matchAll(/\S+/g)];
    const places = align(typed.map(([word]) => word), this.#heard.map((word) => word.text));
    this.words = typed.map(({ 0: word, index }, n) => ({
      ...(this.#heard[places[n]] ?? this.#gap(places, n)),
      text: word,
      from: index,
      to: index + word.length,
      element: document.createElement("span"),
    }));
    const parts = this.words.flatMap((word, n) => {
      word.element.textContent = word.text;
      word.element.classList.toggle("doubtful", word.isDoubtful);
      return [text.slice(this.words[n - 1]?.to ?? 0, word.from), word.element];
    });
    this.marks.replaceChildren(...parts, `${text.slice(this.words.at(-1)?.to ?? 0)} `);
  }

  wordAtCursor() {
    return this.words.findLast((word) => word.from <= this.box.selectionStart) ?? this.words[0];
  }

  wordAtPoint(x, y) {
    const holds = (box) => box.left - 2 <= x && x <= box.right + 2 && box.top - 4 <= y && y <= box.bottom + 4;
    return this.words.find((word) => [...word.element.getClientRects()].some(holds));
  }

  select(word) {
    this.box.focus();
    this.box.setSelectionRange(word.from, word.to);
  }

  /** Underlines the word that is being said. */
  follow(time) {
    const now = time === null ? null : this.words.findLast((word) => word.start <= time && time < word.end);
    for (const word of this.words) word.element.classList.toggle("playing", word === now);
  }

  /** A changed word lies where the words that it replaced did, or else between the kept ones on either side. */
  #gap(places, n) {
    const before = places.slice(0, n).findLast((place) => place >= 0) ?? -1;
    const after = places.slice(n).find((place) => place >= 0) ?? this.#heard.length;
    const [first, last] = after - before > 1 ? [before + 1, after - 1] : [before, after];
    return { start: this.#heard[first]?.start ?? 0, end: this.#heard[last]?.end ?? this.#duration, isDoubtful: false };
  }
}

/** For each of `typed`, its place in `heard` or -1, by their longest common subsequence. */
function align(typed, heard) {
  const longest = Array.from({ length: typed.length + 1 }, () => new Uint16Array(heard.length + 1));
  for (let t = typed.length - 1; t >= 0; t--) {
    for (let h = heard.length - 1; h >= 0; h--) {
      longest[t][h] = typed[t] === heard[h] ? longest[t + 1][h + 1] + 1 : Math.max(longest[t + 1][h], longest[t][h + 1]);
    }
  }
  const places = typed.map(() => -1);
  for (let t = 0, h = 0; t < typed.length && h < heard.length; ) {
    if (typed[t] === heard[h]) places[t++] = h++;
    else if (longest[t + 1][h] >= longest[t][h + 1]) t++;
    else h++;
  }
  return places;
}
