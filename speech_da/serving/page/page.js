// A transcript stays until the next attempt has brought words.

import { listen } from "./microphone.js";
import { asJson, ask } from "./service.js";
import { append, bringBack, current, replace } from "./transcript.js";

const $ = (id) => document.getElementById(id);
let inHand = null; // the AbortController of the file or recording
let stopListening = null;

function tell(message, failed = false) {
  $("status").textContent = message;
  $("status").classList.toggle("failed", failed);
}

function hotWords() {
  return $("hot-words").value.split(",").map((phrase) => phrase.trim()).filter(Boolean);
}

// A disabled button would lose the focus, and Space could not stop what it started.
function showButtons() {
  $("choose").ariaDisabled = $("undo").ariaDisabled = String(Boolean(inHand));
  $("microphone").ariaDisabled = String(Boolean(inHand && !stopListening));
  $("microphone").textContent = stopListening ? "Stop" : "Use the microphone";
  $("microphone").classList.toggle("live", Boolean(stopListening));
  $("cancel").hidden = !inHand || Boolean(stopListening);
}

/** One at a time. `work` resolves to whether there were words. */
async function alone(work) {
  if (inHand) return;
  inHand = new AbortController();
  showButtons();
  try {
    tell((await work(inHand.signal)) ? "Done." : "No speech was found.");
  } catch (error) {
    tell(inHand.signal.aborted ? "Cancelled." : error.message, !inHand.signal.aborted);
  }
  inHand = stopListening = null;
  $("progress").hidden = true;
  $("unsettled").textContent = "";
  showButtons();
}

async function upload(file, signal) {
  tell(`Sending ${file.name}…`);
  const [{ max_megabytes: most }] = (await asJson(await ask("v1/models", { signal }))).data;
  if (file.size > most * 2 ** 20) throw new Error(`${file.name} is over the limit of ${most} MB. Compress it, or cut it up.`);
  const [body, speakers] = [new FormData(), $("speakers").value];
  body.append("response_format", speakers ? "diarized_json" : "verbose_json");
  body.append(...(speakers ? ["speakers", speakers] : ["timestamp_granularities[]", "word"]));
  for (const phrase of hotWords()) body.append("keywords[]", phrase);
  body.append("file", file);
  const onProgress = (share) => {
    Object.assign($("progress"), { hidden: false, value: share });
    if (share < 1) return;
    $("progress").removeAttribute("value");
    tell(`Transcribing ${file.name}…`);
  };
  const answer = await asJson(await ask("v1/audio/transcriptions", { body, signal, onProgress, timeout: 0 }));
  const named = (turn) => turn.words.map((word) => ({ ...word, speaker: `Speaker ${turn.speaker}` }));
  const words = answer.words ?? answer.segments.flatMap(named);
  if (words.length) replace({ title: file.name, seconds: answer.duration, words, audio: file });
  return words.length;
}

async function dictate(signal) {
  let hasWords = false;
  const onListening = (stop) => {
    stopListening = stop;
    showButtons();
    tell("Listening…");
  };
  const onWords = (words, unsettled) => {
    const box = $("transcript");
    const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 60;
    if (words.length && !hasWords) replace({ title: "dictation", seconds: 0, words: [], audio: null });
    hasWords ||= words.length > 0;
    append(words);
    $("unsettled").textContent = unsettled;
    if (isAtEnd) box.scrollTop = box.scrollHeight;
  };
  tell("Waiting for the microphone…");
  $("player").pause();
  $("microphone").scrollIntoView({ block: "start" });
  await listen(hotWords(), signal, onListening, onWords);
  return hasWords;
}

function asFile() {
  const { title, seconds, words } = current;
  return ask("downloads", { body: JSON.stringify({ format: $("format").value, title, seconds, words }) });
}

async function download() {
  const name = `${current.title.replace(/\.[^.]*$/, "")}.${$("format").value}`;
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(await asFile()), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

async function copy() {
  if (!navigator.clipboard) throw new Error("A browser lets only localhost or an https address copy. Use Download.");
  // Safari wants the call within the click, so it is given the promise.
  const text = asFile().then((blob) => new Blob([blob], { type: "text/plain" }));
  await Promise.all([text, navigator.clipboard.write([new ClipboardItem({ "text/plain": text })])]);
  tell("Copied.");
}

$("choose").onclick = () => inHand || $("file").click();
$("file").onchange = ({ target }) => {
  const [file] = target.files;
  target.value = ""; // so that the same file can be tried again
  if (file) alone((signal) => upload(file, signal));
};
$("microphone").onclick = ({ detail }) => {
  if (detail > 1) return; // a double click on Stop would start again
  if (!stopListening) return alone(dictate);
  stopListening();
  stopListening = null;
  showButtons();
  tell("Finishing…");
};
$("cancel").onclick = ({ detail }) => detail > 1 || inHand?.abort();
$("undo").onclick = () => inHand || bringBack();
$("format").onchange = () => ($("copy").disabled = $("format").value === "docx");
$("copy").onclick = () => copy().catch((error) => tell(error.message, true));
$("download").onclick = () => download().catch((error) => tell(error.message, true));
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  const [file] = event.dataTransfer.files;
  if (file) alone((signal) => upload(file, signal));
};
ask("v1/models").catch((error) => tell(error.message));
