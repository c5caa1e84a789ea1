// Moves through the queue. A decision is shown as made only once the server has it on disk.

import { Editor } from "./editor.js";
import { Player } from "./player.js";

const $ = (id) => document.getElementById(id);
// On a Mac, Option with a letter types a character. Elsewhere, Control with one is the browser's.
const IS_MAC = /Mac|iPhone|iPad/.test(navigator.platform);
const BADGES = { open: "", checked: "Checked", skipped: "Skipped", unusable: "Unusable" };
const UNREACHABLE = "The review's server does not answer. Run the same command again, then try once more.";

let clips = [];
let first = 0; // where the clips of the command's own model start
let at = null; // the clip on show, or null at the end
let over = null; // the checked text that this clip had when the typing began
let clashing = null; // the decision that waits for a choice
let isSaving = false;
const trail = []; // the clips that were left, for Back

const editor = new Editor($("text"), $("marks"));
const player = new Player($("wave"), showTime, askForSound);

// Typing that is not yet saved outlives a reload. A browser may refuse storage, and the page then goes without.
const memory = new Map();
const stored = {
  get(key) {
    try {
      return memory.has(key) ? memory.get(key) : JSON.parse(localStorage.getItem(location.pathname + key));
    } catch {
      return null;
    }
  },
  set(key, value) {
    const last = JSON.stringify(this.get(key));
    memory.set(key, value);
    try {
      const name = location.pathname + key;
      if (value !== null) localStorage.setItem(name, JSON.stringify(value));
      else if (localStorage.getItem(name) === last) localStorage.removeItem(name); // unless it is another tab's
    } catch {}
  },
};

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

function complain(what, error) {
  $("problem").textContent = `${what} ${error instanceof TypeError ? UNREACHABLE : error.message}`;
}

async function ask(address, body) {
  const sent = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address, sent);
  const answer = await response.json();
  if (!response.ok && response.status !== 409) throw new Error(answer.detail);
  return { ...answer, clashes: response.status === 409 };
}

function clock(seconds) {
  const whole = Math.round(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

/** The nearest clip from `start` on, going round, that has this status. */
function find(status, start) {
  return clips.map((_, n) => (start + n) % clips.length).find((n) => clips[n].status === status) ?? null;
}

/** The next open clip or, when none is left and this one had been skipped, a later one that was. */
function following(wasSkipped) {
  const skipped = clips.findIndex((clip, n) => wasSkipped && n > at && clip.status === "skipped");
  return find("open", at + 1) ?? (skipped < 0 ? null : skipped);
}

function showProgress() {
  const seconds = (...statuses) =>
    clips.reduce((sum, clip) => sum + clip.duration * statuses.includes(clip.status), 0);
  const [done, left] = [seconds("checked", "unusable"), seconds("open", "skipped")];
  write($("minutes"), `${(done / 60).toFixed(1)} minutes done, ${(left / 60).toFixed(1)} left`);
  Object.assign($("progress"), { max: done + left, value: done });
}

function showTime(time, isPlaying) {
  write($("play").firstChild, isPlaying ? "Pause" : "Play");
  write($("clock"), `${time.toFixed(1)} / ${(clips[at]?.duration ?? 0).toFixed(1)} s`);
  editor.follow(isPlaying ? time : null);
}

/** A browser allows sound only after a key or a click on the page, and does not count Esc as one. */
function askForSound() {
  const goOn = () => {
    $("status").textContent = "";
    $("text").focus();
  };
  $("status").textContent = "Press Enter, or click Play, to let the browser play sound.";
  $("play").addEventListener("click", goOn, { once: true });
  $("play").focus();
}

function showEdit() {
  const clip = clips[at];
  const isChanged = $("text").value.trim() !== (clip.text ?? clip.heard);
  const doubtful = editor.words.filter((word) => word.isDoubtful);
  const choose = (word) => () => {
    editor.select(word);
    player.play(word.start, word.end);
  };
  write($("accept").firstChild, isChanged ? "Save" : "Accept");
  $("doubts").replaceChildren(
    doubtful.length ? "The model doubts: " : "Click a word to hear it.",
    ...doubtful.flatMap((word) => [element("button", word.text, { onclick: choose(word), dir: "auto" }), " "]),
  );
  player.doubtful = doubtful.map((word) => [word.start, word.end]);
  return isChanged;
}

async function loadSound(plays) {
  const [clip, next] = [clips[at], clips[following(clips[at].status === "skipped")]];
  try {
    const isShown = await player.open(`clips/${clip.id}.wav`, clip.duration, next && `clips/${next.id}.wav`);
    if (isShown && plays) player.play(0);
  } catch (error) {
    complain("This clip cannot be played.", error);
  }
}

/** Shows a clip or, for null, the end. */
function show(n, plays = $("autoplay").checked) {
  at = n;
  clashing = null;
  $("problem").textContent = "";
  $("clash").hidden = true;
  $("clip").hidden = $("finish").hidden = at === null;
  $("end").hidden = true;
  history.replaceState(null, "", at === null ? location.pathname : `#${at + 1}`);
  showProgress();
  if (at === null) return showEnd();
  const clip = clips[at];
  const draft = stored.get(clip.id);
  const channel = clip.channel === null ? "" : `channel ${clip.channel}`;
  over = draft ? draft.over : clip.text;
  $("place").textContent = `Clip ${at + 1} of ${clips.length}`;
  $("of-clip").textContent = ` in clip ${at + 1} of ${clips.length}. ${BADGES[clip.status]}`;
  Object.assign($("badge"), { textContent: BADGES[clip.status], className: clip.status });
  $("source").textContent = [clip.speaker, clip.recording + (clip.offset ? ` at ${clock(clip.offset)}` : ""), channel]
    .filter(Boolean)
    .join(" · ");
  $("back").ariaDisabled = String(!trail.length && at === 0);
  editor.open(clip, draft?.text ?? clip.text ?? clip.heard);
  showEdit();
  $("text").focus({ preventScroll: true });
  loadSound(plays);
}

async function showEnd() {
  const count = (status) => clips.filter((clip) => clip.status === status).length;
  player.close();
  let [findings, commands] = [[], []];
  try {
    ({ findings, commands } = await ask("summary"));
  } catch (error) {
    complain("The summary cannot be shown.", error);
  }
  if (at !== null) return;
  $("end-title").textContent = count("open") + count("skipped") ? "Your work so far is saved" : "All clips are done";
  $("findings").replaceChildren(...findings.map((line) => element("p", line)));
  $("next").hidden = !commands.length;
  commands.forEach((command, n) => {
    const parts = command.split(/( )/).map((part) => (part.startsWith("-") ? element("span", part) : part));
    $(["adapt", "again"][n]).replaceChildren(...parts);
  });
  $("go-on").hidden = !(count("open") + count("skipped"));
  $("go-on").textContent = count("open") ? "Go on" : "Open the skipped clips";
  $("end").hidden = false;
  $("end-title").focus();
}

/** A screen reader says nothing when the text changes under its focus, so the new clip is told with the news. */
function go(n, news = "") {
  show(n);
  const doubts = $("doubts").querySelector("button") ? $("doubts").textContent : "";
  const told = n === null ? "" : ` ${$("place").textContent}. ${$("badge").textContent} ${$("text").value}. ${doubts}`;
  $("status").replaceChildren(news, element("span", told, { className: "unseen" }));
}

function leave(n, news) {
  if (at !== null) trail.push(at);
  go(n, news);
}

async function decide(status) {
  if (isSaving || at === null) return;
  const [clip, text] = [clips[at], $("text").value];
  const wasSkipped = clip.status === "skipped";
  isSaving = $("text").readOnly = true;
  $("problem").textContent = "";
  try {
    const { decisions, clashes } = await ask(`clips/${clip.id}`, { status, text, replaces: over });
    for (const each of clips) Object.assign(each, decisions[each.id]);
    if (clashes) return showClash(status);
    if (status === "checked") stored.set(clip.id, null);
    const news = { checked: "is saved", skipped: "is left for later", unusable: "is marked as unusable" };
    leave(following(wasSkipped), `Clip ${at + 1} ${clip.status === status ? news[status] : "stays as it was"}.`);
  } catch (error) {
    complain("Not saved, but your text is kept here.", error);
  } finally {
    isSaving = $("text").readOnly = false;
  }
}

function showClash(status) {
  clashing = status;
  $("theirs").textContent = clips[at].text;
  $("clash").hidden = false;
  showProgress();
  $("use-theirs").focus();
}

function back() {
  const n = isSaving ? -1 : (trail.pop() ?? (at ?? clips.length) - 1);
  if (n >= 0) go(n);
}

/** After a failure, asking to hear the clip fetches it again. */
function whenReady(play) {
  return () => (player.isReady ? play() : loadSound(true));
}

function setSlow(isSlow) {
  player.slow = isSlow;
  $("slow").ariaPressed = String(isSlow);
}

const actions = {
  play: whenReady(() => player.toggle()),
  replay: whenReady(() => player.play(0)),
  word: whenReady(() => playWord(editor.wordAtCursor())),
  slow: () => setSlow($("slow").ariaPressed !== "true"),
  accept: () => decide("checked"),
  skip: () => decide("skipped"),
  unusable: () => decide("unusable"),
  back,
  "end-back": back,
  finish: () => isSaving || leave(null),
  "go-on": () => leave(find("open", trail.at(-1) ?? first) ?? find("skipped", 0)),
  "use-mine": () => {
    over = clips[at].text;
    decide(clashing);
  },
  "use-theirs": () => {
    stored.set(clips[at].id, null);
    go(at, "The other text is kept.");
  },
};

function playWord(word) {
  if (word) player.play(word.start, word.end);
}

function keyOf(event) {
  const [wanted, other] = IS_MAC ? [event.ctrlKey, event.altKey] : [event.altKey, event.ctrlKey];
  if (event.isComposing || event.keyCode === 229 || event.metaKey || other) return null;
  if (event.key === "Enter") return event.target === $("text") || event.target === document.body ? "Enter" : null;
  if (!wanted) return event.key === "Escape" ? "Escape" : null;
  return /^[a-z]$/i.test(event.key) ? event.key.toUpperCase() : event.code.match(/^Key(.)$/)?.[1];
}

function wire() {
  for (const [id, act] of Object.entries(actions)) {
    // The second half of a double click would accept a clip that nobody has heard.
    $(id).onclick = (event) => (event.detail > 1 && $(id).closest("#actions") ? null : act());
  }
  const keyed = [...document.querySelectorAll("[data-key]")];
  for (const button of keyed) {
    const { key } = button.dataset;
    const held = key.length > 1 ? "" : IS_MAC ? "Control+" : "Alt+";
    const hint = (held + key).replace("Escape", "Esc").replace("Control", "Ctrl");
    button.ariaKeyShortcuts = held + key;
    button.append(element("kbd", hint, { ariaHidden: "true" }));
  }
  for (const each of [$("wave"), ...keyed]) each.onmousedown = (event) => event.preventDefault(); // keeps the cursor
  document.onkeydown = (event) => {
    const button = keyed.find((each) => each.dataset.key === keyOf(event) && !each.closest("[hidden]"));
    if (button) event.preventDefault();
    if (button && !event.repeat) button.click(); // a key that is held down must not accept clip after clip
  };
  $("text").oninput = () => {
    editor.update();
    stored.set(clips[at].id, showEdit() ? { text: $("text").value, over } : null);
  };
  $("text").onclick = (event) => {
    const isSelecting = event.detail > 1 || $("text").selectionStart !== $("text").selectionEnd;
    if (!isSelecting) playWord(editor.wordAtPoint(event.clientX, event.clientY));
  };
  for (const button of document.querySelectorAll("[data-copies]")) {
    button.onclick = async () => {
      getSelection().selectAllChildren($(button.dataset.copies));
      await navigator.clipboard.writeText($(button.dataset.copies).textContent);
      $("status").textContent = "Copied.";
    };
  }
  $("autoplay").checked = stored.get("autoplay") ?? true;
  $("autoplay").onchange = () => stored.set("autoplay", $("autoplay").checked);
}

async function start() {
  const queue = await ask("queue");
  ({ clips, first } = queue);
  $("name").textContent = queue.name;
  document.title = `Review ${queue.name}`;
  $("text").maxLength = queue.longest;
  wire();
  const reloaded = Number(location.hash.slice(1)) - 1;
  const isWanted = clips[reloaded] && (clips[reloaded].status === "open" || stored.get(clips[reloaded].id));
  show(isWanted ? reloaded : find("open", first), false);
}

start().catch((error) => complain("The clips cannot be shown.", error));
