// Moves through the queue. A decision is shown as made only once the server has it on disk.

import { keepDraft, recoverDraft, withStorage } from "./drafts.js";
import { Editor } from "./editor.js";
import { Player } from "./player.js";

const $ = (id) => document.getElementById(id);
// On a Mac, Option with a letter types a character. Elsewhere, Control with one is the browser's.
const IS_MAC = /Mac|iPhone|iPad/.test(navigator.platform);
const BADGES = { open: "", checked: "Checked", skipped: "Skipped", unusable: "Unusable" };
const UNREACHABLE = "The review's server does not answer. Run the same command again, then try once more.";
const PATIENCE_MS = 20_000; // for the server's answer
const DOUBLE_PRESS_MS = 800;
const MOVING = "#actions button, #finish";

let clips = [];
let first = 0; // where the clips of the command's own model start
let at = null; // the clip on show, or null at the end
let over = null; // the [status, text] that this clip had when the typing began
let shownAt = 0;
let isTyped = false; // since the clip was shown
let isSaving = false;
const trail = []; // the clips that were left, for Back

const editor = new Editor($("text"), $("marks"));
const player = new Player($("wave"), showTime, askForSound);

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

function complain(what, error) {
  const isUnanswered = error instanceof TypeError || error instanceof DOMException;
  $("problem").textContent = `${what} ${isUnanswered ? UNREACHABLE : error.message}`;
  $("problem").scrollIntoView({ block: "nearest" });
}

async function ask(address, body) {
  const sent = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address, { ...sent, signal: AbortSignal.timeout(PATIENCE_MS) });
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

function savedText(clip) {
  return clip.text ?? clip.withdrawn ?? clip.heard;
}

function differs(text, clip) {
  return text.normalize().trim().replace(/\s+/g, " ") !== savedText(clip);
}

function isChanged() {
  return at !== null && differs($("text").value, clips[at]);
}

function showEdit() {
  const doubtful = editor.words.filter((word) => word.isDoubtful);
  const hear = (word) => () => {
    editor.select(word);
    player.play(word.start, word.end);
  };
  write($("accept").firstChild, isChanged() ? "Save" : "Accept");
  $("doubts").replaceChildren(
    doubtful.length ? "The model doubts: " : "Click a word to hear it.",
    ...doubtful.flatMap((word) => [element("button", word.text, { onclick: hear(word), dir: "auto" }), " "]),
  );
  player.doubtful = doubtful.map((word) => [word.start, word.end]);
  keepDraft(isChanged() && { id: clips[at].id, text: $("text").value, over });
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

/** A voice that `review` found has a number, and no name. */
function speakerOf({ speaker }) {
  const found = [...new Set(clips.map((clip) => clip.speaker))].filter((name) => /^voice-[0-9a-f]{8}$/.test(name));
  return found.includes(speaker) ? `Voice ${found.indexOf(speaker) + 1}` : speaker;
}

function playBefore() {
  const failed = (error) => complain("What came before cannot be played.", error);
  if (clips[at].offset) player.playAfter(`before/${clips[at].id}.wav`).catch(failed);
}

/** Shows a clip or, for null, the end. */
function show(n, draft = null, plays = $("autoplay").checked) {
  [at, shownAt, isTyped] = [n, performance.now(), false];
  keepDraft(null);
  $("problem").textContent = "";
  $("choice").hidden = true;
  $("clip").hidden = $("finish").hidden = at === null;
  $("end").hidden = true;
  history.replaceState(null, "", at === null ? location.pathname : `#${at + 1}`);
  showProgress();
  if (at === null) return showEnd();
  const clip = clips[at];
  const channel = clip.channel === null ? "" : `channel ${clip.channel}`;
  over = draft?.over ?? [clip.status, clip.text];
  $("place").textContent = `Clip ${at + 1} of ${clips.length}`;
  $("of-clip").textContent = ` in clip ${at + 1} of ${clips.length}. ${BADGES[clip.status]}`;
  Object.assign($("badge"), { textContent: BADGES[clip.status], className: clip.status });
  $("source").textContent = [speakerOf(clip), clip.recording + (clip.offset ? ` at ${clock(clip.offset)}` : ""), channel]
    .filter(Boolean)
    .join(" · ");
  $("before").ariaDisabled = String(!clip.offset);
  $("back").ariaDisabled = String(!trail.length && at === 0);
  editor.open(clip, draft?.text ?? savedText(clip));
  showEdit();
  $("text").focus({ preventScroll: true });
  loadSound(plays);
}

/** Opens the clip of a text that a closed tab has left unsaved, if there is one. */
async function showLeftOver() {
  const place = (draft) => clips.findIndex((clip) => clip.id === draft.id);
  const draft = await recoverDraft((each) => place(each) >= 0 && differs(each.text, clips[place(each)]));
  if (!draft) return false;
  show(place(draft), draft, false);
  $("status").textContent = "This text was typed earlier, and is not saved yet.";
  return true;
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
  if (at !== null || (await showLeftOver())) return;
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

/** `answers` are what to do, by their words. The first has the focus. */
function choose(question, quoted, answers) {
  const button = ([words, act]) => {
    const onclick = () => {
      $("choice").hidden = true;
      $("text").focus();
      act();
    };
    return element("button", words, { onclick });
  };
  $("question").replaceChildren(`${question} `, quoted === null ? "" : element("q", quoted, { dir: "auto" }));
  $("answers").replaceChildren(...Object.entries(answers).map(button));
  $("choice").hidden = false;
  $("answers").firstChild.focus();
}

/** No clip is left with typing that is not saved. */
function settleText(proceed, onceSaved = proceed) {
  if (!isChanged()) return proceed();
  choose("Your change to this text is not saved.", null, {
    "Save it": () => decide("checked", onceSaved),
    "Discard it": () => {
      editor.open(clips[at], savedText(clips[at]));
      showEdit();
      proceed();
    },
  });
}

function accept() {
  if (isTyped || player.isHeard || (clips[at].status === "checked" && !isChanged())) return decide("checked");
  $("status").textContent = "Not accepted yet. Listen to it first.";
  if (!player.isPlaying) actions.replay();
}

function markUnusable() {
  const clip = clips[at];
  if (isChanged() || (clip.status === "checked" && clip.text !== clip.heard)) {
    choose("An unusable clip is not trained on or scored. This one has a correction:", $("text").value, {
      "Keep the correction": () => {},
      "Mark it as unusable": () => decide("unusable"),
    });
  } else if (performance.now() - shownAt > DOUBLE_PRESS_MS) decide("unusable");
  else $("status").textContent = "Not marked yet. Listen to it first.";
}

function moveOn(news, wasSkipped) {
  leave(following(wasSkipped), news);
}

function setSaving(is) {
  isSaving = is;
  for (const button of document.querySelectorAll(MOVING)) button.classList.toggle("waiting", is);
  $("status").textContent = is ? "Saving…" : "";
}

async function decide(status, proceed = moveOn) {
  const [clip, text] = [clips[at], $("text").value];
  const wasSkipped = clip.status === "skipped";
  $("problem").textContent = "";
  $("choice").hidden = true;
  setSaving(true);
  const answer = await ask(`clips/${clip.id}`, { status, text, replaces: over }).catch((error) =>
    complain("Not saved, but your text is kept here.", error),
  );
  setSaving(false);
  if (!answer) return;
  for (const each of clips) Object.assign(each, answer.decisions[each.id]);
  showProgress();
  const now = [clip.status, clip.text];
  if (answer.clashes) {
    const what = clip.status === "checked" ? "checked elsewhere as:" : "marked as unusable elsewhere.";
    choose(`Since this clip was opened here, it was ${what}`, clip.text, {
      "Keep that": () => go(at, "The other decision is kept."),
      "Replace it with mine": () => {
        over = now;
        decide(status, proceed);
      },
    });
    return $("choice").focus(); // either answer loses something, so a second Enter gives neither
  }
  if ($("text").value !== text) {
    if (clip.status === status) over = now;
    showEdit();
    $("status").textContent = "What you typed while it was saving is not saved yet.";
    return;
  }
  const news = { checked: "is saved", skipped: "is left for later", unusable: "is marked as unusable" };
  proceed(`Clip ${at + 1} ${clip.status === status ? news[status] : "stays as it was"}.`, wasSkipped);
}

function back() {
  go(trail.pop() ?? (at ?? clips.length) - 1);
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
  before: whenReady(playBefore),
  word: whenReady(() => playWord(editor.wordAtCursor())),
  slow: () => setSlow($("slow").ariaPressed !== "true"),
  accept,
  skip: () => settleText(() => decide("skipped"), moveOn),
  unusable: markUnusable,
  back: () => (trail.length || at > 0) && settleText(back),
  "end-back": back,
  finish: () => settleText(() => leave(null)),
  "go-on": () => leave(find("open", trail.at(-1) ?? first) ?? find("skipped", 0)),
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
    const moves = $(id).matches(MOVING);
    $(id).onclick = (event) => (moves && (isSaving || event.detail > 1) ? null : act()); // or a double click moves twice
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
    isTyped = $("choice").hidden = true;
    editor.update();
    showEdit();
  };
  window.onbeforeunload = (event) => (isSaving || isChanged() ? event.preventDefault() : undefined);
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
  $("autoplay").checked = withStorage((storage) => storage.getItem("autoplay")) !== "false";
  $("autoplay").onchange = () => withStorage((storage) => storage.setItem("autoplay", $("autoplay").checked));
}

async function start() {
  const queue = await ask("queue");
  ({ clips, first } = queue);
  $("name").textContent = queue.name;
  document.title = `Review ${queue.name}`;
  $("text").maxLength = queue.longest;
  wire();
  const reloaded = Number(location.hash.slice(1)) - 1;
  if (await showLeftOver()) isTyped = true;
  else show(clips[reloaded]?.status === "open" ? reloaded : find("open", first), null, false);
}

start().catch((error) => complain("The clips cannot be shown.", error));
