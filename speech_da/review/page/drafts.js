// Typing that is not yet saved outlives its tab. Each tab keeps its own, under a lock that ends with the tab.

const PREFIX = `${location.pathname}draft `;
const OWN = PREFIX + crypto.randomUUID();
const RELEASE_MS = 1000; // a reloaded tab lets go of its lock a moment late

navigator.locks.request(OWN, () => new Promise(() => {})).catch(() => {});

/** A browser may refuse storage, and the page then goes without. */
export function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function keepDraft(draft) {
  withStorage((storage) => (draft ? storage.setItem(OWN, JSON.stringify(draft)) : storage.removeItem(OWN)));
}

/** A draft that a closed tab has left and that `isUnsaved`, or null. It is then this tab's. */
export async function recoverDraft(isUnsaved) {
  for (const key of withStorage(Object.keys) ?? []) {
    if (key === OWN || !key.startsWith(PREFIX)) continue;
    const take = () => {
      const draft = JSON.parse(localStorage.getItem(key));
      localStorage.removeItem(key);
      return draft;
    };
    const draft = await navigator.locks.request(key, { signal: AbortSignal.timeout(RELEASE_MS) }, take).catch(() => null);
    if (draft && isUnsaved(draft)) {
      keepDraft(draft);
      return draft;
    }
  }
  return null;
}
