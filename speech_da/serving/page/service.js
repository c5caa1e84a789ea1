// Requests to the service. Each can be cancelled, and fails with a message for a person.

const $ = (id) => document.getElementById(id);
export const PATIENCE_MS = 20_000; // for an answer that needs no model

export function apiKey() {
  const key = $("key").value.trim();
  if (/[^ -~]/.test(key)) throw new Error("The API key holds a character that no key has, such as a curly quote.");
  return key;
}

/** Resolves to the answer as a Blob. `onProgress` is told the share of `body` that has been sent. */
export function ask(path, { body, signal, onProgress, timeout = PATIENCE_MS } = {}) {
  return new Promise((resolve, reject) => {
    const [request, key] = [new XMLHttpRequest(), apiKey()]; // fetch cannot tell how far an upload is
    request.open(body ? "POST" : "GET", path);
    Object.assign(request, { responseType: "blob", timeout });
    if (key) request.setRequestHeader("Authorization", `Bearer ${key}`);
    if (onProgress) request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onerror = () => reject(new Error("The service cannot be reached."));
    request.ontimeout = () => reject(new Error("The service does not answer."));
    request.onload = async () => {
      if (request.status < 300) return resolve(request.response);
      if (request.status === 401) {
        $("key-field").hidden = false;
        return reject(new Error(key ? "That API key is wrong." : "Enter this service's API key."));
      }
      const said = await asJson(request.response).catch(() => ({}));
      reject(new Error(said.error?.message ?? `The service answered with status ${request.status}.`));
    };
    signal?.throwIfAborted();
    signal?.addEventListener("abort", () => {
      request.abort();
      reject(signal.reason);
    });
    request.send(body);
  });
}

export async function asJson(blob) {
  return JSON.parse(await blob.text());
}
