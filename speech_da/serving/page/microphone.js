// Live captions of the microphone.

import { PATIENCE_MS, apiKey, ask } from "./service.js";

/** `onListening` is given the function that stops it. `onWords` gets the final words, and the text that may change. */
export async function listen(keywords, signal, onListening, onWords) {
  if (!navigator.mediaDevices) throw new Error("A browser gives the microphone only to localhost or an https address.");
  await ask("v1/models", { signal }); // a WebSocket cannot say that it was refused for its key
  const cancelled = new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  const asked = navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(`The microphone cannot be used (${error.message}).`);
  });
  const context = new AudioContext();
  try {
    const source = context.createMediaStreamSource(await Promise.race([asked, cancelled]));
    await context.audioWorklet.addModule("tap.js");
    const tap = new AudioWorkletNode(context, "tap", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
    await caption(source, tap, keywords, cancelled, onListening, onWords);
  } finally {
    asked.then((media) => media.getTracks().forEach((track) => track.stop())).catch(() => {});
    context.close();
  }
}

function caption(source, tap, keywords, cancelled, onListening, onWords) {
  const key = encodeURIComponent(apiKey()).replaceAll("(", "%28").replaceAll(")", "%29");
  const address = new URL("v1/realtime", location.href).href.replace(/^http/, "ws");
  const socket = new WebSocket(address, ["realtime", ...(key ? [`openai-insecure-api-key.${key}`] : [])]);
  const send = (type, fields) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify({ type, ...fields }));
  const update = (input) => send("session.update", { session: { type: "transcription", audio: { input } } });
  let [state, answeredAt, watch] = ["opening", performance.now(), 0];

  socket.onopen = () => {
    const format = { type: "audio/pcm", rate: tap.context.sampleRate };
    update({ format, transcription: { keywords }, turn_detection: null });
  };
  tap.port.onmessage = ({ data: { samples, isLast } }) => {
    send("input_audio_buffer.append", { audio: btoa(String.fromCharCode(...new Uint8Array(samples.buffer))) });
    if (isLast) send("input_audio_buffer.commit");
  };
  return new Promise((resolve, reject) => {
    cancelled.catch(reject);
    // In silence the service says nothing, so an update that changes nothing asks whether it is still there.
    watch = setInterval(() => {
      if (performance.now() - answeredAt > PATIENCE_MS) reject(new Error("The service has stopped answering."));
      else if (state === "listening") update({});
    }, PATIENCE_MS / 4);
    socket.onclose = ({ reason }) => reject(new Error(reason || "The service is busy, or the connection was lost."));
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      answeredAt = performance.now();
      if (event.type === "session.updated" && state === "opening") {
        state = "listening";
        source.connect(tap);
        onListening(() => {
          state = "finishing";
          source.disconnect();
          tap.port.postMessage("flush");
        });
      } else if (event.type.endsWith(".delta")) {
        onWords(event.words, event.unsettled);
      } else if (event.type.endsWith(".completed") || event.error?.code === "input_audio_buffer_commit_empty") {
        if (state === "finishing") resolve(); // or the service ended it, and will say why
      } else if (event.type === "error") {
        reject(new Error(event.error.message));
      }
    };
  }).finally(() => {
    clearInterval(watch);
    socket.close();
  });
}
