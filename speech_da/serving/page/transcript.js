// The words on show, as turns. The transcript that they replaced can be brought back.

const $ = (id) => document.getElementById(id);
const UNSURE = 0.6;
const PAUSE_SECONDS = 1.2; // a longer gap starts a line, where no speaker is named

/** `audio` is the file that it came from, if any. */
export let current = { title: "", seconds: 0, words: [], audio: null };
let previous = null;

export function replace(next) {
  previous = current.words.length ? current : previous;
  current = { ...next, words: [] };
  $("words").textContent = "";
  $("undo").hidden = !previous;
  $("player").pause();
  URL.revokeObjectURL($("player").src);
  $("player").hidden = !current.audio;
  if (current.audio) $("player").src = URL.createObjectURL(current.audio);
  append(next.words);
}

export function bringBack() {
  replace(previous);
}

export function append(words) {
  for (const word of words) {
    const last = current.words.at(-1);
    const isNew = !last || word.speaker !== last.speaker || (!word.speaker && word.start - last.end > PAUSE_SECONDS);
    if (isNew) $("words").append(turn(word));
    const span = element("span", word.word, { title: clock(word.start), onclick: () => play(word.start) });
    span.classList.toggle("unsure", word.confidence < UNSURE);
    $("words").lastChild.lastChild.append(isNew ? "" : " ", span);
    current.words.push(word);
    current.seconds = Math.max(current.seconds, word.end);
  }
  $("saving").hidden = !current.words.length;
}

function turn({ speaker, start }) {
  const paragraph = element("p", "", { className: "turn" });
  if (speaker) {
    const time = element("button", clock(start), { className: "link", onclick: () => play(start) });
    paragraph.append(element("b", `${speaker} `), time);
  }
  paragraph.append(element("span", "", { className: "said", dir: "auto" }));
  return paragraph;
}

function play(start) {
  if (!current.audio) return;
  $("player").currentTime = Math.max(0, start - 0.3);
  $("player").play().catch(() => {}); // a browser cannot play every format that the service reads
}

function clock(seconds) {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

function element(tag, textContent, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent, ...properties });
}
