"use strict";

const UNSURE = 0.6;
const PAUSE_SECONDS = 1.2; // a longer gap between words starts a line

const $ = (id) => document.getElementById(id);
let lastEnd = null;
let stopListening = null;

function tell(message, failed = false) {
  $("status").textContent = message;
  $("status").classList.toggle("failed", failed);
}

function show(words) {
  for (const { word, start, end, confidence } of words) {
    const span = Object.assign(document.createElement("span"), { textContent: word, title: `${start.toFixed(1)} s` });
    span.classList.toggle("unsure", confidence < UNSURE);
    span.onclick = () => {
      if ($("player").hidden) return;
      $("player").currentTime = Math.max(0, start - 0.3);
      $("player").play();
    };
    $("words").append(lastEnd === null ? "" : start - lastEnd > PAUSE_SECONDS ? "\n" : " ", span);
    lastEnd = end;
  }
}

function hotWords() {
  return $("hot-words").value.split(",").map((phrase) => phrase.trim()).filter(Boolean);
}

async function ask(path, options = {}) {
  const headers = $("key").value ? { Authorization: `Bearer ${$("key").value.trim()}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The service cannot be reached.");
  });
  const body = await response.json().catch(() => ({}));
  if (response.status === 401) {
    $("key-field").hidden = false;
    throw new Error("Enter this service's API key.");
  }
  if (!response.ok) throw new Error(body.error?.message ?? `The service answered with status ${response.status}.`);
  return body;
}

// One file or one recording at a time.
async function alone(work) {
  if ($("choose").disabled) return;
  $("choose").disabled = $("microphone").disabled = $("player").hidden = true;
  $("player").pause();
  $("words").textContent = $("unsettled").textContent = "";
  lastEnd = null;
  try {
    await work();
    tell(lastEnd === null ? "No speech was found." : "Done.");
  } catch (error) {
    tell(error.message, true);
  }
  $("choose").disabled = $("microphone").disabled = false;
}

async function upload(file) {
  tell(`Transcribing ${file.name}…`);
  const body = new FormData();
  body.append("response_format", "verbose_json");
  body.append("timestamp_granularities[]", "word");
  for (const phrase of hotWords()) body.append("keywords[]", phrase);
  body.append("file", file);
  show((await ask("v1/audio/transcriptions", { method: "POST", body })).words);
  URL.revokeObjectURL($("player").src);
  Object.assign($("player"), { src: URL.createObjectURL(file), hidden: false });
}

async function listen() {
  if (!navigator.mediaDevices) throw new Error("A browser gives the microphone only to localhost or an https address.");
  await ask("v1/models"); // a WebSocket cannot say that it was refused for its key
  tell("Waiting for the microphone…");
  const media = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(`The microphone cannot be used (${error.message}).`);
  });
  const context = new AudioContext();
  try {
    await context.audioWorklet.addModule("tap.js");
    const mono = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
    await caption(context.createMediaStreamSource(media), new AudioWorkletNode(context, "tap", mono));
  } finally {
    media.getTracks().forEach((track) => track.stop());
    context.close();
    setListening(null);
  }
}

function setListening(stop) {
  stopListening = stop;
  $("microphone").textContent = stop ? "Stop" : "Use the microphone";
  $("microphone").classList.toggle("live", Boolean(stop));
  $("microphone").disabled = !stop;
}

function caption(source, tap) {
  const key = $("key").value.trim();
  const escaped = encodeURIComponent(key).replaceAll("(", "%28").replaceAll(")", "%29");
  const address = new URL("v1/realtime", location.href).href.replace(/^http/, "ws");
  const socket = new WebSocket(address, ["realtime", ...(key ? [`openai-insecure-api-key.${escaped}`] : [])]);
  const send = (type, fields) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify({ type, ...fields }));

  socket.onopen = () => {
    const format = { type: "audio/pcm", rate: tap.context.sampleRate };
    const input = { format, transcription: { keywords: hotWords() }, turn_detection: null };
    send("session.update", { session: { type: "transcription", audio: { input } } });
  };
  tap.port.onmessage = ({ data: { samples, isLast } }) => {
    send("input_audio_buffer.append", { audio: btoa(String.fromCharCode(...new Uint8Array(samples.buffer))) });
    if (isLast) send("input_audio_buffer.commit");
  };
  return new Promise((resolve, reject) => {
    socket.onclose = ({ reason }) => reject(new Error(reason || "The service is busy, or the connection was lost."));
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      if (event.type === "session.updated") {
        source.connect(tap);
        tell("Listening…");
        setListening(() => {
          source.disconnect();
          tap.port.postMessage("flush");
          setListening(null);
          tell("Finishing…");
        });
      } else if (event.type.endsWith(".delta")) {
        show(event.words);
        $("unsettled").textContent = event.unsettled && ` ${event.unsettled}`;
      } else if (event.type.endsWith(".completed") || event.error?.code === "input_audio_buffer_commit_empty") {
        if (!stopListening) resolve(); // or the service ended it, and will say why
      } else if (event.type === "error") {
        reject(new Error(event.error.message));
      }
    };
  }).finally(() => socket.close());
}

$("choose").onclick = () => $("file").click();
$("file").onchange = ({ target }) => {
  const [file] = target.files;
  target.value = ""; // so that the same file can be tried again
  if (file) alone(() => upload(file));
};
$("microphone").onclick = () => (stopListening ? stopListening() : alone(listen));
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  const [file] = event.dataTransfer.files;
  if (file) alone(() => upload(file));
};
ask("v1/models").catch((error) => tell(error.message));
